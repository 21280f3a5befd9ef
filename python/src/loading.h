// The loading code that models and graphs share.
#pragma once

#include <string>

#include "errors.h"
#include "nestrnn/io/load_options.h"
#include "nestrnn/io/metadata.h"

namespace nestrnn::python {

/// From the keyword arguments of nestrnn.Model. A key that is missing keeps its default.
LoadOptions read_load_options(const nb::dict& given);

nb::dict describe(const ModelMetadata& metadata);

/// A Model or a Graph. `source` is the bytes of a file, or of its path.
template <class Loaded>
Loaded load(const nb::bytes& source, bool is_path, const nb::dict& given) {
  const LoadOptions options = read_load_options(given);
  const std::string_view bytes(source.c_str(), source.size());
  return without_gil(
      [&] { return is_path ? Loaded::load(bytes, options) : Loaded::load_bytes(bytes, options); });
}

}  // namespace nestrnn::python
