// Taking the arrays of a file that a model can use. Errors name the array, and `about` the file.
#pragma once

#include <string>

#include "nestrnn/core/error.h"
#include "nestrnn/io/arrays.h"
#include "nestrnn/rnn/initial_state.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::cli {

[[noreturn]] void refuse(const std::string& message);

/// Runs `action`, and puts the path before the message of an Error.
template <class Action>
decltype(auto) about(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.code(), path + ": " + error.what());
  }
}

/// Each of these removes what it returns from `arrays`. This one is undefined if there is none.
Tensor take(Arrays& arrays, const std::string& name);

/// In another dtype. Floats may round, but a value that doesn't fit is an error.
Tensor converted(const std::string& name, const Tensor& array, DType dtype);

/// `input`, as float32, or as int64 ids for a model with an embedding.
Tensor take_input(Arrays& arrays, const Model& model, bool batch_major);

/// [batch, steps, ...] to [steps, batch, ...].
Tensor time_first(const Tensor& x);

/// The state leaves, in the place of those of `start`, whose shapes they must have.
Nest<Tensor> take_state(Arrays& arrays, const Model& model, const Nest<Tensor>& start);

/// Throws if any array is left. `known` lists those that would have been taken.
void refuse_others(const Arrays& arrays, const std::string& known);

/// From what `tune` saves, or from arrays of one row that are named as state leaves. Zeros for no
/// path.
TrainableInitialState read_initial_state(const std::string& path, const Model& model,
                                         const LoadOptions& options);

}  // namespace nestrnn::cli
