#pragma once

#include <string>
#include <unordered_map>

#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// The transform that writes ops into a program.
class Recorder final : public Transform {
 public:
  explicit Recorder(Device device = {}) { program_.device = device; }

  /// The recorder of the first recorded tensor. There must be one.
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
  // Constants are deduplicated: small ones by value, since ops make a new tensor for each scalar,
  // and the others by identity.
  std::unordered_map<std::string, ValueId> small_constants_;
  std::unordered_map<const void*, ValueId> constants_;
  // GPU constants, kept alive so that no other tensor reuses an address that is a key above.
  std::vector<Tensor> originals_;
};

}  // namespace nestrnn::internal::graph
