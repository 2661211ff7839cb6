#pragma once

#include <cmath>

#include "fused/cuda/kernels/block.h"

namespace hfta::fused::cuda {

// The mean cross-entropy and its slopes, a warp per row. A label that is no class gives NaNs.
struct CrossEntropy {
  static constexpr int kThreads = 256;
  static constexpr int kRowsAtOnce = kThreads / kWarp;
  struct Shared {
    int room[kThreads / kWarp];
  };

  const float* logits;    // [trials, rows, classes]
  const int64_t* labels;  // [trials, rows]
  int64_t labels_stride;
  const float* smoothing;  // [trials]
  int64_t trials, rows, classes, ignored;
  float* shares;              // [trials, rows]. A trial's add up to its loss.
  float* slopes;              // Like the logits, or null.
  const float* slope_scales;  // [trials], or null for ones.
  // Few, since each counts all the labels.
  int blocks_per_trial = static_cast<int>(rows > int64_t{64} * kRowsAtOnce ? 64 : divide_up(rows, kRowsAtOnce));

  [[nodiscard]] int64_t blocks() const { return trials * blocks_per_trial; }

  HFTA_DEVICE void run(Block<kThreads> block, Shared& shared) const {
    const int64_t trial = block.index / blocks_per_trial;
    const int counted = block.sum(shared.room, [&](int thread) {
      int count = 0;
      for (int64_t row = thread; row < rows; row += kThreads) count += labels[trial * labels_stride + row] != ignored;
      return count;
    });
    for (int64_t first = int64_t{block.index % blocks_per_trial} * kRowsAtOnce; first < rows;
         first += int64_t{blocks_per_trial} * kRowsAtOnce) {
      run_rows(block, trial, first, static_cast<float>(counted));
    }
  }

 private:
  HFTA_DEVICE void run_rows(Block<kThreads> block, int64_t trial, int64_t first, float counted) const {
    const auto for_own_classes = [&](int thread, const auto& work) {
      const int64_t row = first + thread / kWarp;
      if (row >= rows) return;
      const int64_t start = (trial * rows + row) * classes;
      for (int64_t c = thread % kWarp; c < classes; c += kWarp) work(logits[start + c], c, start + c);
    };
    Own<float, kThreads> most, exponentials, total;
    block.each([&](int thread) {
      most[thread] = -kInfinity;
      for_own_classes(thread, [&](float x, int64_t, int64_t) { most[thread] = std::fmax(most[thread], x); });
    });
    block.join<kWarp>(most, [](float a, float b) { return std::fmax(a, b); });
    block.each([&](int thread) {
      for_own_classes(thread, [&](float x, int64_t, int64_t) {
        exponentials[thread] += std::exp(x - most[thread]);
        total[thread] += x - most[thread];
      });
    });
    block.add<kWarp>(exponentials);
    block.add<kWarp>(total);

    block.each([&](int thread) {
      const int64_t row = first + thread / kWarp;
      if (row >= rows) return;
      const int64_t label = labels[trial * labels_stride + row];
      const bool is_class = label >= 0 && label < classes;
      const float spread = smoothing[trial], each = spread / static_cast<float>(classes);
      if (slopes) {
        const float scale = is_class ? (slope_scales ? slope_scales[trial] : 1) / counted : kNaN;
        for_own_classes(thread, [&](float x, int64_t c, int64_t place) {
          const float wanted = each + (c == label ? 1 - spread : 0);
          slopes[place] = label == ignored ? 0 : scale * (std::exp(x - most[thread]) / exponentials[thread] - wanted);
        });
      }
      if (thread % kWarp > 0) return;
      float loss = label == ignored ? 0 : kNaN;
      if (label != ignored && is_class) {
        loss = std::log(exponentials[thread]) -
               (1 - spread) * (logits[(trial * rows + row) * classes + label] - most[thread]);
        if (spread > 0) loss -= each * total[thread];  // Not 0 * a masked class's -inf.
      }
      shares[trial * rows + row] = loss / counted;
    });
  }
};

}  // namespace hfta::fused::cuda
