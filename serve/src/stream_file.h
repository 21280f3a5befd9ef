// Exported streams. docs/formats.md gives the format; every earlier version must still load.
#pragma once

#include "serve/src/stream_table.h"

namespace nestrnn::internal {

ArrayFile to_file(const Model& model, const StreamStates& streams);

/// The state comes back on the model's device.
StreamStates from_file(const Model& model, const ArrayFile& file);

}  // namespace nestrnn::internal
