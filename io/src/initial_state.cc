#include "nestrnn/io/initial_state.h"

#include "core/internal/check.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/nest/fields.h"

namespace nestrnn {
namespace {

// Saved files hold these names, so they must not change.
struct InitialState {
  Nest<Tensor> values;
  Nest<Tensor> mask;  // bool scalars
  NESTRNN_FIELDS(InitialState, values, mask)
};

}  // namespace

void save_initial_state(const std::filesystem::path& path, const TrainableInitialState& state) {
  const auto as_tensor = [](bool trained) { return full({}, trained, DType::boolean); };
  save_nest(path, to_nest(InitialState{state.values(), map_structure(as_tensor, state.mask())}));
}

TrainableInitialState load_initial_state(const std::filesystem::path& path,
                                         const LoadNestOptions& options) {
  const Nest<Tensor> nest = load_nest(path, options);
  return internal::with_context(internal::printable(path.string()), [&] {
    const auto [values, mask] = from_nest<InitialState>(nest);
    return TrainableInitialState(
        values, map_structure([](const Tensor& x) { return x.item<bool>(); }, mask));
  });
}

}  // namespace nestrnn
