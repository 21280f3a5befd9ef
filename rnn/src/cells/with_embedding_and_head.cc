#include "rnn/internal/with_embedding_and_head.h"

#include "nestrnn/nest/specs.h"
#include "rnn/src/cell_impl.h"

namespace nestrnn::internal {
namespace {

class EmbeddingAndHeadCell final : public CellImpl {
 public:
  EmbeddingAndHeadCell(const std::optional<Cell>& embedding, const Cell& body,
                       const std::optional<Cell>& head)
      : CellImpl({embedding ? Nest<TensorSpec>(per_row({}, DType::int64)) : body.spec().input,
                  head.value_or(body).spec().output, body.spec().state}),
        embedding_(embedding),
        body_(body),
        head_(head) {}

  Nest<Tensor> initial_row() const override { return of(body_).initial_row(); }
  bool needs_whole_sequence() const override { return of(body_).needs_whole_sequence(); }

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    const auto apply_optional = [](const std::optional<Cell>& layer, const Nest<Tensor>& x) {
      return layer ? (*layer)(x, tuple<Tensor>()).output : x;
    };
    const Step result = body_(apply_optional(embedding_, input), state);
    return {apply_optional(head_, result.output), result.state};
  }

  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const override {
    const auto apply_optional = [&](const std::optional<Cell>& layer, const Nest<Tensor>& x) {
      return layer ? run_cell(*layer, x, tuple<Tensor>(), pass).outputs : x;
    };
    const RnnResult result = run_cell(body_, apply_optional(embedding_, inputs), state, pass);
    return {apply_optional(head_, result.outputs), result.state};
  }

 private:
  std::optional<Cell> embedding_;
  Cell body_;
  std::optional<Cell> head_;
};

template <class Layer>
std::optional<Cell> as_cell(const std::optional<Layer>& layer) {
  return layer ? std::optional(layer->operator Cell()) : std::nullopt;
}

}  // namespace

Cell with_embedding_and_head(const std::optional<Embedding>& embedding, const Cell& body,
                             const std::optional<Linear>& head) {
  if (!embedding && !head) return body;
  return CellImpl::make<EmbeddingAndHeadCell>(as_cell(embedding), body, as_cell(head));
}

}  // namespace nestrnn::internal
