#pragma once

#include <cstdint>

#include "models/network.h"

namespace hfta::models {

struct MobileNetOptions {
  int64_t channels = 3;
  int64_t classes = 10;
  double multiplier = 1;  // Of every layer's channels, which are then rounded to a multiple of 8.
  double dropout = 0.2;   // Before the last layer.
};

// MobileNetV3-Large, from images [rows, channels, height, width] of any size to logits [rows, classes]. Layers and
// weights' names are those of torchvision's, but batch norm has its usual momentum of 0.1: with 0.01, validation stays
// at chance for hundreds of steps. Throws std::invalid_argument for a size that is not positive.
[[nodiscard]] Network make_mobilenet_v3(const MobileNetOptions& options = {});

}  // namespace hfta::models
