// Every op on tensors.
#pragma once

#include "nestrnn/core/activation.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/core/math.h"
#include "nestrnn/core/sequence.h"
