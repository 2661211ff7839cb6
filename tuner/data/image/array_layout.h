#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <vector>

#include "tuner/data/image/shared_bytes.h"

namespace hfta::tuner {

// How the numbers after an array file's header are stored.
struct ArrayLayout {
  uint64_t offset = 0;
  c10::ScalarType type = c10::kByte;
  std::vector<int64_t> shape;
  bool big_endian = false;
  bool column_major = false;
};

[[nodiscard]] bool is_idx(const SharedBytes& file);
[[nodiscard]] bool is_npy(const SharedBytes& file);

// For a file of that format. They throw InputError for a damaged header, or for elements that are not real numbers.
[[nodiscard]] ArrayLayout idx_layout(const SharedBytes& file);
[[nodiscard]] ArrayLayout npy_layout(const SharedBytes& file);

}  // namespace hfta::tuner
