#pragma once

#include <filesystem>

#include "nestrnn/io/nests.h"
#include "nestrnn/rnn/initial_state.h"

namespace nestrnn {

/// Saves the state's values and mask in the format of `save_nest`.
void save_initial_state(const std::filesystem::path& path, const TrainableInitialState& state);
/// Loads a file that `save_initial_state` wrote.
TrainableInitialState load_initial_state(const std::filesystem::path& path,
                                         const LoadNestOptions& options = {});

}  // namespace nestrnn
