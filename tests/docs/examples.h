#pragma once

// What the manual's examples in C++ take for granted.
#include <torch/nn/modules/linear.h>

#include "fused/fuser.h"
#include "models/losses.h"
#include "models/resnet.h"

using namespace hfta;
