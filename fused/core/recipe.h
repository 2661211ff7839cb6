#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fused/core/own_optimizer.h"
#include "fused/core/settings.h"
#include "fused/core/task.h"

namespace hfta::fused {

// The arithmetic of a trial's products and convolutions. Weights, their gradients and the optimizer's state keep the
// module's own type.
enum class Precision {
  kFp32,  // The module's own type throughout.
  kTf32,  // As kFp32, but a GPU's tensor cores may round the factors to 10 bits. On a CPU it is kFp32.
  kBf16,
  kFp16,  // With a loss scale per trial. A trial skips the steps in which its gradients overflow.
};

[[nodiscard]] constexpr std::optional<c10::ScalarType> half_type_of(Precision precision) {
  if (precision == Precision::kBf16) return c10::kBFloat16;
  return precision == Precision::kFp16 ? std::optional(c10::kHalf) : std::nullopt;
}

// How to make one trial.
struct Recipe {
  // Builds the task on the CPU. Called under a lock, after LibTorch's generator was seeded with `seed`; maybe more
  // than once, and from any thread.
  std::function<Task()> build;
  // Recipes with equal keys build the same code with the same constants, so they share one capture. Put in it every
  // parameter that reaches the model or the loss.
  std::string key;
  uint64_t seed = 0;                          // Of the starting weights and of every random draw.
  std::vector<OptimizerSettings> optimizers;  // One per phase.
  Precision precision = Precision::kFp32;     // Only trials with the same one fuse.

  // The rest is for a task of one phase.
  // If it is set, it takes the place of `optimizers`. Called as `build` is.
  std::function<std::unique_ptr<OwnOptimizer>(c10::Device)> own_optimizer;
  // The weights move after this many steps, and at the end of the schedule's epoch, by the gradients' sum over this.
  int64_t accumulate = 1;
  // Above 0, what is evaluated and handed out is a moving average of the trained weights, which keeps this share of
  // itself at each update.
  double average_decay = 0;

  // The same model, with only `optimizers` to train it.
  [[nodiscard]] Recipe plain() const { return {build, key, seed, optimizers, precision}; }
};

// The batches that arrays will see, for capture and the self-check.
struct Examples {
  std::vector<int64_t> train_rows;     // Every size of a training batch, the usual one first.
  std::vector<int64_t> evaluate_rows;  // The same for evaluation. May be empty.
  // A batch of real data on the device. Different variants hold different rows. Called from any thread.
  std::function<Batch(int64_t rows, int64_t variant)> make;

  // For batches that differ in more than their rows: one function for each further shape, which is as `make`.
  using Shape = std::function<Batch(int64_t variant)>;
  std::vector<Shape> train_shapes, evaluate_shapes;

  // Those of the listed rows, and then the further ones.
  [[nodiscard]] std::vector<Shape> shapes(Mode mode) const {
    std::vector<Shape> all;
    for (const int64_t rows : mode == Mode::kTrain ? train_rows : evaluate_rows)
      all.emplace_back(std::bind_front(make, rows));
    for (const Shape& shape : mode == Mode::kTrain ? train_shapes : evaluate_shapes) all.push_back(shape);
    return all;
  }
};

}  // namespace hfta::fused
