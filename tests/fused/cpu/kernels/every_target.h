#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <random>

#include "fused/cpu/kernels/vector.h"

// These tests compare the lane kernels with plain loops. They link no LibTorch, so `./dev sanitize` can run them.
namespace hfta::fused::cpu::test {

// That of the test in progress.
[[nodiscard]] Simd simd();

// Floats on the heap, aligned to a vector, with no slack at either end: AddressSanitizer sees a step past them.
class Floats {
 public:
  explicit Floats(int64_t count);  // All NaN, so that reading one before it is written shows.

  [[nodiscard]] float* data() const { return data_.get(); }
  [[nodiscard]] int64_t size() const { return size_; }
  float& operator[](int64_t index) const { return data_.get()[index]; }

 private:
  std::unique_ptr<float, void (*)(void*)> data_;
  int64_t size_;
};

inline Floats vectors(int64_t count) { return Floats(count * simd().lanes()); }

// Runs each TEST_P twice per instruction set, for a pack and for a single trial, and skips those that this machine
// lacks. Draws are seeded.
struct KernelTarget {
  int64_t instruction_set = 0;
  bool is_single = false;
};
class EveryTarget : public testing::TestWithParam<KernelTarget> {
 protected:
  void SetUp() override;
  void TearDown() override;

  static void for_rounds(int count, const std::function<void()>& body);  // Or until one fails.
  int64_t between(int64_t least, int64_t most);                          // Both included.
  // The most to draw for an axis that fills a single trial's vectors. A pack needs no more than `few`.
  static int64_t across(int64_t few) { return GetParam().is_single ? 2 * kMostLanes + 3 : few; }
  bool coin() { return between(0, 1) == 1; }
  Floats random_floats(int64_t count, double low = -1, double high = 1);
  Floats random_vectors(int64_t count, double low = -1, double high = 1) {
    return random_floats(count * simd().lanes(), low, high);
  }
  PerLane<float> per_lane(double low, double high);

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};

}  // namespace hfta::fused::cpu::test
