#pragma once

#include <cstdint>
#include <string_view>

// The standard library's distributions differ between implementations, and a seed must mean the same everywhere.
namespace hfta::search {

// A new key from a key and a label. Different labels give unrelated keys. This is the SplitMix64 generator's output.
[[nodiscard]] constexpr uint64_t derive(uint64_t key, uint64_t label) {
  uint64_t x = key + (label + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

[[nodiscard]] constexpr uint64_t derive(uint64_t key, std::string_view label) {
  for (const char letter : label) key = derive(key, static_cast<unsigned char>(letter));
  return derive(key, label.size());
}

// A number strictly between 0 and 1, from a key that `derive` gave.
[[nodiscard]] constexpr double to_unit(uint64_t key) { return (static_cast<double>(key >> 12) + 0.5) * 0x1p-52; }

// A stream of uniform numbers strictly between 0 and 1.
class Random {
 public:
  explicit Random(uint64_t key) : key_(key) {}

  double uniform() { return to_unit(derive(key_, count_++)); }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

}  // namespace hfta::search
