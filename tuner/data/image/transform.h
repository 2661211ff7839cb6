#pragma once

#include <span>
#include <vector>

#include "tuner/data/core/rows.h"
#include "tuner/data/image/input_format.h"

namespace hfta::tuner {

// A value becomes (value - mean) * factor, with those of its channel.
struct Scaling {
  std::vector<float> mean;
  std::vector<float> factor;
};

// From the training rows of stored inputs. Each channel gets a mean of 0 and a deviation of 1, or the factor 0 if it is
// constant. The axes of clouds share a factor, and images for a generator go from -1 to 1.
[[nodiscard]] Scaling measure_scaling(const at::Tensor& inputs, std::span<const int64_t> rows,
                                      const InputFormat& format, DataUse use);

// Resizes, crops and flips as the settings say, and scales. For generation, the targets become standard normal noise
// [rows, kMostLatent].
[[nodiscard]] Preparation array_preparation(const InputFormat& format, const Scaling& scaling,
                                            const DataSettings& settings);

}  // namespace hfta::tuner
