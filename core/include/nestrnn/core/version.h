#pragma once

#include <string_view>

/// The C++ API of nestrnn: tensors, nests, recurrent cells and loops, model files and serving.
namespace nestrnn {

/// The version of the linked library, as "major.minor.patch".
std::string_view version();

}  // namespace nestrnn
