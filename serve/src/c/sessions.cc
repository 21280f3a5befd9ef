#include <algorithm>
#include <climits>

#include "core/internal/tensor_access.h"
#include "serve/src/c/nests.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

struct nestrnn_session {  // NOLINT(readability-identifier-naming)
  Model model;
  Session value;
  RnnResult result{};
  Nest<Tensor> spare_state{};  // the previous state, whose memory is reused for the next
};

namespace {

// Starts from the state in `session.result`.
void run_with_state(nestrnn_session& session, const Nest<Tensor>& inputs, const Tensor& lengths) {
  Nest<Tensor>& state = session.result.state;
  RnnOptions options{.lengths = lengths, .initial_state = state};
  const std::span<Tensor> spare = session.spare_state.leaves();
  for (size_t i = 0; i < std::min(spare.size(), state.leaves().size()); ++i) {
    Tensor& leaf = state.leaves()[i];
    if (leaf.defined() && !is_borrowed(leaf)) leaf = std::move(spare[i]);
  }
  try {
    session.value.run_into(session.result, inputs, options);
  } catch (...) {
    state = std::move(options.initial_state);
    throw;
  }
  session.spare_state = std::move(options.initial_state);
  for (Tensor& leaf : session.spare_state.leaves()) {
    if (leaf.defined() && is_borrowed(leaf)) leaf = {};  // its owner may want it back
  }
}

}  // namespace

SessionOptions c::session_options_from(const nestrnn_session_options* options) {
  const nestrnn_session_options from = read_struct(options, "session options");
  SessionOptions result;
  set_unless_zero(result.threads, static_cast<int>(std::clamp<int64_t>(from.threads, -1, INT_MAX)));
  if (from.cuda_stream != nullptr) result.cuda_stream = from.cuda_stream;
  if (from.time_limit_ms != 0) result.time_limit = std::chrono::milliseconds(from.time_limit_ms);
  return result;
}

nestrnn_status* nestrnn_session_create(const nestrnn_model* model,
                                       const nestrnn_session_options* options,
                                       nestrnn_session** session) {
  return guarded([&] {
    nestrnn_session*& out = deref(session, "session");
    const Model& source = deref(model, "model").value;
    out = new nestrnn_session{source, Session(source, session_options_from(options))};
  });
}

void nestrnn_session_free(nestrnn_session* session) { delete session; }

nestrnn_status* nestrnn_session_run(nestrnn_session* session, const nestrnn_call* call,
                                    nestrnn_tensor** state, size_t state_count) {
  return guarded([&] {
    nestrnn_session& self = deref(session, "session");
    const nestrnn_call request = read_struct(&deref(call, "call"), "call");
    const CellSpec& spec = self.model.cell().spec();
    const Nest<Tensor> inputs = inputs_from(self.model, request.inputs, request.input_count);
    const Tensor lengths = optional_tensor(request.lengths);
    OutputSlots outputs("outputs", spec.output.structure(), request.outputs, request.output_count,
                        self.result.outputs);
    if (state_count == 0) {
      self.value.run_into(self.result, inputs, {.lengths = lengths});
    } else {
      OutputSlots final_state("state", spec.state.structure(), state, state_count,
                              self.result.state);
      run_with_state(self, inputs, lengths);
      final_state.commit();
    }
    outputs.commit();
  });
}
