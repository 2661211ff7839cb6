#pragma once

#include "fused/core/keys.h"
#include "fused/cuda/kernels/block.h"

namespace hfta::fused::cuda {

// Writes what dropout multiplies by, [trials, count]. See core/random.h.
template <typename T>
struct DrawDropout {
  static constexpr int kThreads = 256;
  static constexpr int kPerBlock = 8 * kThreads;
  struct Shared {};

  T* factors;
  int64_t trials, count;
  // Each trial's key and rate come from these, which are read as the kernel runs, so that a replay draws anew...
  const uint64_t* seeds = nullptr;
  const int64_t* steps = nullptr;
  const double* rates = nullptr;
  int64_t stream = 0, site = 0;
  // ...or, if there are no seeds, are these.
  uint64_t given_key = 0;
  double given_rate = 0;

  [[nodiscard]] int64_t blocks() const { return trials * divide_up(count, kPerBlock); }

  [[nodiscard]] HFTA_DEVICE uint64_t key_of(int64_t trial) const {
    return seeds ? site_key(pass_key(seeds[trial], steps[trial], stream), site) : given_key;
  }
  [[nodiscard]] HFTA_DEVICE double rate_of(int64_t trial) const { return seeds ? rates[trial] : given_rate; }

  HFTA_DEVICE void run(Block<kThreads> block, Shared& /*shared*/) const {
    const auto blocks_per_trial = static_cast<int>(divide_up(count, kPerBlock));
    const int trial = block.index / blocks_per_trial;
    const int64_t start = int64_t{block.index % blocks_per_trial} * kPerBlock;
    const uint64_t key = key_of(trial);
    const double rate = rate_of(trial);
    const uint32_t threshold = dropout_threshold(rate);
    const auto scale = static_cast<T>(dropout_scale(rate));
    block.each([&](int thread) {
      for (int64_t i = start + thread; i < start + kPerBlock && i < count; i += kThreads) {
        factors[trial * count + i] = scale * static_cast<T>(dropout_draw(key, i) >= threshold);
      }
    });
  }
};

}  // namespace hfta::fused::cuda
