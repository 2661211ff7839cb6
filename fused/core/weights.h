#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "fused/core/task.h"

namespace hfta::fused {

// What is known of a weight without its numbers.
struct WeightInfo {
  std::string name;
  std::vector<int64_t> sizes;
  at::ScalarType dtype = at::kFloat;
  int64_t phase = -1;  // The phase that trains it. Buffers and frozen parameters have none.

  [[nodiscard]] int64_t count() const { return c10::multiply_integers(sizes); }
  [[nodiscard]] int64_t bytes() const { return count() * static_cast<int64_t>(c10::elementSize(dtype)); }
  bool operator==(const WeightInfo&) const = default;
};

// Throws std::invalid_argument if the phases name weights wrongly, or train weights of different types.
[[nodiscard]] std::vector<WeightInfo> describe_weights(const Task& task);

}  // namespace hfta::fused
