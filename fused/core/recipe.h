#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "fused/core/precision.h"
#include "fused/core/settings.h"
#include "fused/core/task.h"

namespace hfta::fused {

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
};

// The batches that arrays will see, for capture and the self-check.
struct Examples {
  std::vector<int64_t> train_rows;     // Every size of a training batch, the usual one first.
  std::vector<int64_t> evaluate_rows;  // The same for evaluation. May be empty.
  // A batch of real data on the device. Different variants hold different rows. Called from any thread.
  std::function<Batch(int64_t rows, int64_t variant)> make;
};

}  // namespace hfta::fused
