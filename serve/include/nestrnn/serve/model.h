#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nestrnn/io/load_options.h"
#include "nestrnn/io/metadata.h"
#include "nestrnn/io/timing.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn {

namespace internal {
struct ModelAccess;
}

struct ModelOptions {
  /// Stands for the cell's function and weights, which nestrnn can't see into, in the fingerprint:
  /// change it when they change. Without one, the model's streams can't be exported.
  std::string name{};

  /// Where the cell runs. Built-in float32 cells know, and others default to the CPU.
  std::optional<Device> device{};
};

/// A cell that is ready to serve. It is an immutable, cheap handle: load it once, and give a copy
/// to each thread's Session.
class Model {
 public:
  /// Reads an ONNX graph, as `Graph::cell` has it, or PyTorch or Keras weights from npz or
  /// safetensors, whose state is a tuple with a part for each layer. The file is not needed
  /// afterwards.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// The same from the bytes of a file, which are not needed afterwards. A graph can then have no
  /// external data.
  static Model load_bytes(std::string_view bytes, const LoadOptions& options = {});

  /// Any cell, one of your own included.
  explicit Model(const Cell& cell, const ModelOptions& options = {});

  const Cell& cell() const;
  Device device() const;

  /// What each leaf is called in files and requests, in the order of `flatten`: "state/0/h".
  const std::vector<std::string>& input_names() const;
  const std::vector<std::string>& output_names() const;
  const std::vector<std::string>& state_names() const;

  /// For people: "LSTM, 2 layers, 40 features, 256 units".
  const std::string& description() const;

  /// A hash of the weights and of what they compute, whatever the device and precision, or of the
  /// name and state of a cell of your own, which is the same in every process and version. Empty
  /// for a cell with no name.
  const std::string& fingerprint() const;

  const ModelMetadata& metadata() const;

  /// How the chunks of a graph with carried state relate to a whole sequence.
  const Timing& timing() const;

  /// A sentence for each of a graph's recurrences along time that starts afresh in every call. It
  /// names the node, and the option that would carry its state.
  const std::vector<std::string>& uncarried() const;

 private:
  friend struct internal::ModelAccess;
  struct Impl;

  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace nestrnn
