#pragma once

#include <array>
#include <memory>
#include <vector>

#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// A program with its constants on a GPU, which runs on tiles (core/internal/device_tiles.h). A
/// constant is a tile of one lane, which broadcasts. Immutable.
class TileProgram {
 public:
  /// Data that is prepared for an instruction, besides its operation.
  struct Extras {
    Tensor sources{};  // of an Assemble, as int32 [size, 2]
    std::array<std::unique_ptr<const TileProgram>, 2> sides{};  // of a Branch
    std::vector<ValueId> last_reads{};
  };

  /// Throws Unrecordable.
  explicit TileProgram(Program program);

  Device device() const { return program_.device; }
  size_t instruction_count() const { return program_.instructions.size(); }
  TensorSpec output_spec(size_t i) const { return program_.values[program_.outputs[i]].spec(); }

  /// For one stream: the most bytes that its values take at once, and the largest batch of a
  /// recurrent layer.
  int64_t peak_bytes() const { return peak_bytes_; }
  int64_t max_rows() const { return max_rows_; }

  /// An input that is None gets a tile with no elements.
  std::vector<Tensor> allocate_inputs(int64_t lanes) const;

  /// It only launches kernels and allocates, so it can be recorded. `iota` is int64 0, 1, 2, ...,
  /// with `max_rows()` elements for each lane.
  std::vector<Tensor> run(Inputs inputs, int64_t lanes, const Tensor& iota) const;

 private:
  void upload(ValueId value);
  Extras prepare(const Instruction& instruction);
  void plan_lifetimes();

  Program program_;
  std::vector<Tensor> constants_;  // by value
  std::vector<Extras> extras_;     // by instruction
  int64_t peak_bytes_ = 0;
  int64_t max_rows_ = 1;
};

}  // namespace nestrnn::internal::graph
