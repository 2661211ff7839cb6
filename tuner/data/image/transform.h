#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "tuner/data/core/rows.h"
#include "tuner/data/image/find_arrays.h"

namespace hfta::tuner {

// Whether an array's rows are vectors, images or point clouds, and the order of their axes.
struct InputFormat {
  enum class Kind { kVectors, kImages, kClouds };

  Kind kind = Kind::kVectors;
  std::vector<int64_t> stored;  // A row's shape in the file.
  std::vector<int64_t> axes;    // The permutation that makes a batch [rows, channels, ...].

  // From the main part's shape. Throws InputError if a part differs or is empty, or the settings need another form.
  InputFormat(const FoundArrays& arrays, const DataSettings& settings);

  // A view of stored rows as [rows, inputs], [rows, channels, height, width] or [rows, 3, points].
  [[nodiscard]] at::Tensor channels_first(const at::Tensor& rows) const;
  // The shape of one row of that.
  [[nodiscard]] std::vector<int64_t> shape() const;
};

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
