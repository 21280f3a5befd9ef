// Takes a model's inputs and state out of a file's arrays. Each `take` function removes what it
// returns from `arrays`. Errors name the array, and `about` adds the file's name.
#pragma once

#include <string>

#include "nestrnn/core/error.h"
#include "nestrnn/io/arrays.h"
#include "nestrnn/rnn/initial_state.h"
#include "nestrnn/serve/model.h"
#include "refuse.h"

namespace nestrnn::cli {

/// Runs `action`, and puts the path before the message of an Error.
template <class Action>
decltype(auto) about(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.code(), path + ": " + error.what());
  }
}

/// The array with this name, or an undefined tensor if there is none.
Tensor take(Arrays& arrays, const std::string& name);

/// Casts to `dtype`. Floats may round, but a value that doesn't fit is an error.
Tensor checked_cast(const std::string& name, const Tensor& array, DType dtype);

/// The array `input`, as float32, or as int64 ids for a model with an embedding.
Tensor take_input(Arrays& arrays, const Model& model, bool batch_major);

/// Transposes [batch, steps, ...] to [steps, batch, ...].
Tensor to_time_major(const Tensor& x);

/// `start`, with each leaf replaced by the array of its name, if any, which must have its shape.
Nest<Tensor> take_state(Arrays& arrays, const Model& model, const Nest<Tensor>& start);

/// Throws if any array is left. `known` lists the accepted names, for the message.
void refuse_unused(const Arrays& arrays, const std::string& known);

/// Reads a file that `tune` saved, or one-row arrays named after the state's leaves. An empty path
/// gives zeros.
TrainableInitialState read_initial_state(const std::string& path, const Model& model,
                                         const LoadOptions& options);

}  // namespace nestrnn::cli
