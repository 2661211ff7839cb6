#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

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

}  // namespace hfta::tuner
