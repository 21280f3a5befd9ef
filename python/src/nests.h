// Converts between Python's containers and a model's nests.
#pragma once

#include "arrays.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::python {

/// The axes that come before one stream's frame.
enum class Leading : uint8_t { none, steps, steps_and_batch, batch_and_steps };

/// Checks the containers, dtypes and shapes. A frame gains an axis of one step. A bare array is
/// accepted for a dict with one key.
Nest<Tensor> read_inputs(const Model& model, nb::handle inputs, Leading leading, Loans& loans);

/// The same for a state [batch, ...], any part of which may be None.
Nest<Tensor> read_state(const Model& model, nb::handle state, Loans& loans);

/// int64, or undefined for None.
Tensor read_lengths(nb::handle lengths, Loans& loans);

/// Moves the leaves to the model's device. It needs no GIL.
Nest<Tensor> to_device(Nest<Tensor> nest, const Model& model);

/// The result uses the container types of `like`, where `like` has them. `like` is None, or what
/// `read_state` has accepted.
nb::object to_python(Nest<Tensor> nest, nb::handle like = nb::none(), bool stays_on_device = false);

}  // namespace nestrnn::python
