#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "nestrnn/io/load_options.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// A cell that is ready to serve. It is an immutable, cheap handle: load it once, and give a copy
/// to each thread's Session.
class Model {
 public:
  /// Reads PyTorch or Keras weights from npz or safetensors. The arithmetic is float32, and the
  /// state is a tuple with a part for each layer. The file is not needed afterwards.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Any cell, one of your own included.
  explicit Model(const Cell& cell);

  const Cell& cell() const;

  /// What each leaf of the state is called in files, in the order of `flatten`: "state/0/h".
  const std::vector<std::string>& state_names() const;

  /// For people: "LSTM, 2 layers, 40 features, 256 units".
  const std::string& description() const;

 private:
  struct Impl;

  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace nestrnn
