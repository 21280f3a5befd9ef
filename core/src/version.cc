#include "nestrnn/core/version.h"

namespace nestrnn {

std::string_view version() { return NESTRNN_VERSION; }

}  // namespace nestrnn
