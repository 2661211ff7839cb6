#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

namespace hfta::tuner {

// The bytes of a .npy file of uint8, int64 or float32.
template <typename Number>
std::string npy_of(const std::vector<int64_t>& shape, const std::vector<Number>& values) {
  const char* type = std::is_same_v<Number, float> ? "<f4" : sizeof(Number) == 1 ? "|u1" : "<i8";
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({},), }}", type, fmt::join(shape, ", "));
  return std::string("\x93NUMPY\x01\0\x76\0", 10) + fmt::format("{:117}\n", header) +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number));
}

}  // namespace hfta::tuner
