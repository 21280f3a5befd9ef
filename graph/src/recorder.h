#pragma once

#include <string>
#include <unordered_map>

#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// The transform that writes ops into a program.
class Recorder final : public Transform {
 public:
  explicit Recorder(Device device = {}) { program_.device = device; }

  /// The one whose wrapper is among these tensors.
  static Recorder& of(Inputs tensors);

  bool batches() const override { return false; }
  bool records() const override { return true; }
  Results apply(const Op& op, Inputs in) override;

  Tensor add_input(const TensorSpec& spec);
  Results add(Operation operation, Inputs in, std::span<const TensorSpec> results);
  const Program& program() const { return program_; }
  Program finish(Inputs outputs);

 private:
  ValueId id_of(const Tensor& tensor);
  ValueId add_constant(const Tensor& tensor);
  Tensor tensor_for(ValueId value);

  Program program_;
  // Small constants by their elements, since ops make each number afresh, and others by identity.
  std::unordered_map<std::string, ValueId> small_constants_;
  std::unordered_map<const void*, ValueId> constants_;
  std::vector<Tensor> originals_;  // of those on a GPU, so that no other tensor takes their address
};

}  // namespace nestrnn::internal::graph
