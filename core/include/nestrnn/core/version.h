#pragma once

#include <string_view>

namespace nestrnn {

/// The version of the linked library, as "major.minor.patch".
std::string_view version();

}  // namespace nestrnn
