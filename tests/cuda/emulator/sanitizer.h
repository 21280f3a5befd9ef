#pragma once

// It defines the poisoning macros as nothing, where AddressSanitizer is off.
#include <sanitizer/asan_interface.h>

#if defined(__SANITIZE_ADDRESS__)
#define NESTRNN_HAS_ASAN 1
#elif defined(__has_feature)
#define NESTRNN_HAS_ASAN __has_feature(address_sanitizer)
#else
#define NESTRNN_HAS_ASAN 0
#endif
