#pragma once

#include <cmath>

#include "fused/core/formula.h"
#include "fused/cuda/kernels/block.h"

// An optimizer step on the planes of a store that is not interleaved. All that changes from step to step is
// read from the device's memory, so a replay needs nothing from the host.
namespace hfta::fused::cuda {

// A block's share of a trial's row in a plane. It lies within one weight, and both numbers are multiples of 4.
struct Chunk {
  static constexpr int64_t kMost = 1024;

  int64_t start, count;
  int64_t weight;
};

// The chunks of one phase's weights.
struct Chunks {
  const Chunk* list;
  int count;
  int64_t trials, weights, row_length;
  const bool* has_gradient;  // [weights, trials]
};

// Writes each chunk's sum of squares, [trials, chunks].
template <typename T>
struct SumSquares {
  static constexpr int kThreads = Chunk::kMost / 4;
  struct Shared {
    double room[kThreads / kWarp];
  };

  Chunks chunks;
  const T* gradients;
  double* sums;

  [[nodiscard]] int64_t blocks() const { return chunks.trials * chunks.count; }
  HFTA_DEVICE void run(Block<kThreads> block, Shared& shared) const {
    const int trial = block.index / chunks.count;
    const Chunk chunk = chunks.list[block.index % chunks.count];
    const int64_t count = chunks.has_gradient[chunk.weight * chunks.trials + trial] ? chunk.count : 0;
    const auto* packs = reinterpret_cast<const Pack<T, 4>*>(gradients + trial * chunks.row_length + chunk.start);
    const double total = block.sum(shared.room, [&](int thread) {
      double sum = 0;
      if (4 * int64_t{thread} >= count) return sum;
      const Pack<T, 4> pack = packs[thread];
      for (const double gradient : pack.at) sum += gradient * gradient;
      return sum;
    });
    block.each([&](int thread) {
      if (thread == 0) sums[block.index] = total;
    });
  }
};

// What a step does to one weight of one trial.
template <typename T>
struct WeightStep {
  Coefficients<T> coefficients;
  Formula formula;
  bool moves;
};

// Decides each trial's step, from its schedule, its gradient's norm and its loss scale, and advances its counters.
template <typename T>
struct PlanStep {
  static constexpr int kThreads = 64;
  struct Shared {
    double room[kThreads / kWarp];
  };

  Chunks chunks;
  const double* squares;              // From SumSquares. Null if no trial clips or scales its loss.
  const OptimizerSettings* settings;  // [groups, trials]
  const int64_t* group_of;            // [weights, trials]
  const int64_t* steps_done;
  int64_t* updates_done;  // [weights, trials]
  float* loss_scales;     // Null if the loss is not scaled.
  int64_t* steps_at_scale;
  WeightStep<T>* plan;  // [trials, weights]

  [[nodiscard]] int64_t blocks() const { return chunks.trials; }
  HFTA_DEVICE void run(Block<kThreads> block, Shared& shared) const {
    const int64_t trial = block.index;
    const LossScale scale = loss_scales ? LossScale{loss_scales[trial], steps_at_scale[trial]} : LossScale{1};
    double norm = 0;
    if (squares) {
      norm = std::sqrt(block.sum(shared.room, [&](int thread) {
        double sum = 0;
        for (int chunk = thread; chunk < chunks.count; chunk += kThreads) sum += squares[trial * chunks.count + chunk];
        return sum;
      }));
    }
    const bool overflowed = loss_scales && !std::isfinite(norm);
    const double factor = clip_factor(settings[trial], norm / scale.factor) / scale.factor;

    block.each([&](int thread) {
      for (int64_t weight = thread; weight < chunks.weights; weight += kThreads) {
        WeightStep<T>& step = plan[trial * chunks.weights + weight];
        step.moves = !overflowed && chunks.has_gradient[weight * chunks.trials + trial];
        if (!step.moves) continue;
        const int64_t place = weight * chunks.trials + trial;
        const Coefficients<double> exact = coefficients_of(settings[group_of[place] * chunks.trials + trial],
                                                           steps_done[trial], updates_done[place]++);
        for (size_t i = 0; i < exact.size(); ++i) step.coefficients[i] = static_cast<T>(exact[i]);
        step.coefficients[kClip] = static_cast<T>(factor);
        step.formula = formula_of(settings[trial].kind);
      }
      if (thread > 0 || !loss_scales) return;
      const LossScale next = scale.after(overflowed);
      loss_scales[trial] = next.factor;
      steps_at_scale[trial] = next.steps;
    });
  }
};

// Applies the plan to every weight of every trial.
template <typename T>
struct TakeStep {
  static constexpr int kThreads = Chunk::kMost / 4;
  struct Shared {};

  Chunks chunks;
  const WeightStep<T>* plan;
  T* weights;
  const T* gradients;
  T *first, *second;

  [[nodiscard]] int64_t blocks() const { return chunks.trials * chunks.count; }
  HFTA_DEVICE void run(Block<kThreads> block, Shared& /*shared*/) const {
    using Four = Pack<T, 4>;
    const int trial = block.index / chunks.count;
    const Chunk chunk = chunks.list[block.index % chunks.count];
    const WeightStep<T> step = plan[trial * chunks.weights + chunk.weight];
    if (!step.moves) return;
    const Formula formula = step.formula;
    block.each([&](int thread) {
      if (4 * int64_t{thread} >= chunk.count) return;
      const int64_t place = (trial * chunks.row_length + chunk.start) / 4 + thread;
      const Four g = reinterpret_cast<const Four*>(gradients)[place];
      Four w = reinterpret_cast<Four*>(weights)[place];
      Four m = reinterpret_cast<Four*>(first)[place];
      Four v = formula == Formula::kSgd ? Four{} : reinterpret_cast<Four*>(second)[place];
      HFTA_UNROLL
      for (int i = 0; i < 4; ++i) apply_formula(formula, step.coefficients, g.at[i], w.at[i], m.at[i], v.at[i]);
      reinterpret_cast<Four*>(weights)[place] = w;
      reinterpret_cast<Four*>(first)[place] = m;
      if (formula != Formula::kSgd) reinterpret_cast<Four*>(second)[place] = v;
    });
  }
};

}  // namespace hfta::fused::cuda
