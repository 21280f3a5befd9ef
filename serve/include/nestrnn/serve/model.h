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

/// Options for a Model that wraps a cell of your own.
struct ModelOptions {
  /// Identifies the cell's function and weights in the fingerprint, since nestrnn can't inspect
  /// them: change it when they change. Without a name, the model's streams can't be exported.
  std::string name{};

  /// Where the cell runs. By default, a built-in float32 cell's own device, and otherwise the CPU.
  std::optional<Device> device{};
};

/// A cell that is ready to serve. It is an immutable, cheap handle: load it once, and give a copy
/// to each thread's Session.
class Model {
 public:
  /// Reads an ONNX graph (as the cell that `Graph::cell` gives), or PyTorch or Keras weights from
  /// npz or safetensors. With weights, the state is a tuple with one element per layer. The file is
  /// not needed afterwards.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Like `load`, from the bytes of a file, which are not needed afterwards. A graph can then have
  /// no external data.
  static Model load_bytes(std::string_view bytes, const LoadOptions& options = {});

  /// Wraps any cell, including one of your own.
  explicit Model(const Cell& cell, const ModelOptions& options = {});

  /// The cell that computes one step. Its spec describes the inputs, outputs and state.
  const Cell& cell() const;
  /// The device that the model runs on.
  Device device() const;

  /// The name of each input leaf in files and requests, in the order of `flatten`.
  const std::vector<std::string>& input_names() const;
  /// The name of each output leaf, in the order of `flatten`.
  const std::vector<std::string>& output_names() const;
  /// The name of each state leaf, such as "state/0/h", in the order of `flatten`.
  const std::vector<std::string>& state_names() const;

  /// A readable summary, such as "LSTM, 2 layers, 40 features, 256 units".
  const std::string& description() const;

  /// A hash of the weights and of what they compute, whatever the device and precision. For a cell
  /// of your own it hashes the name and the state's specs, and is empty if there is no name. It is
  /// the same in every process and version.
  const std::string& fingerprint() const;

  /// What the model's file says about itself, such as its producer.
  const ModelMetadata& metadata() const;

  /// How the chunks of a graph with carried state relate to a whole sequence.
  const Timing& timing() const;

  /// One message for each recurrence along time whose state is not carried, and so restarts in
  /// every call. It names the graph's node, and the option that would carry its state.
  const std::vector<std::string>& uncarried() const;

 private:
  friend struct internal::ModelAccess;
  struct Impl;

  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const;

  std::shared_ptr<const Impl> impl_;
};

namespace detail {
/// The specs of one step's inputs. Throws `unsupported` for a cell that does not declare them; a
/// model from a file always does.
const Nest<TensorSpec>& input_specs(const Model& model);
}  // namespace detail

}  // namespace nestrnn
