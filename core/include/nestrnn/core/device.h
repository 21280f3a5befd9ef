#pragma once

#include <string>

namespace nestrnn {

/// Where a tensor lives: the CPU (the default) or one CUDA GPU.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;

  /// The CPU, which is also the default.
  static constexpr Device cpu() { return {}; }

  /// The GPU with this CUDA index. Throws if the index is negative; a missing GPU is reported on
  /// first use.
  static Device cuda(int index = 0);

  /// True for the CPU, and false for a GPU.
  constexpr bool is_cpu() const { return gpu_ < 0; }

  /// The GPU's number; 0 for the CPU.
  constexpr int index() const { return is_cpu() ? 0 : gpu_; }

  /// Whether both are the CPU, or the same GPU.
  constexpr bool operator==(const Device&) const = default;

 private:
  int gpu_ = -1;
};

/// "cpu" or "cuda:0".
std::string to_string(Device device);

/// Waits for the ops that are under way on a GPU, and throws if one met a bad index or length.
/// Reading a tensor's values does the same.
void synchronize(Device device);

/// The instruction set that the CPU kernels use on this machine, such as "AVX2".
std::string instruction_set();

}  // namespace nestrnn
