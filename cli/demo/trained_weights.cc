#include "pronouncer.h"

// The assembler takes the file as it is. As a C++ array it would take a minute to compile.
asm(".pushsection .rodata\n"
    ".global nestrnn_demo_weights, nestrnn_demo_weights_end\n"
    "nestrnn_demo_weights: .incbin \"" NESTRNN_DEMO_WEIGHTS
    "\"\n"
    "nestrnn_demo_weights_end:\n"
    ".popsection\n");

extern "C" const char nestrnn_demo_weights[], nestrnn_demo_weights_end[];

std::string_view nestrnn::demo::trained_weights() {
  return {nestrnn_demo_weights, nestrnn_demo_weights_end};
}
