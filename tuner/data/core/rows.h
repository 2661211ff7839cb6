#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "search/random.h"
#include "tuner/data/core/loader.h"

namespace hfta::tuner {

// {features, targets}, contiguous, with the rows on axis 0. Nobody may write to them.
using Batch = std::vector<at::Tensor>;

// The random keys, for augmentation and masking, of consecutive rows in one pass over the data.
struct Draws {
  uint64_t pass_key = 0;
  int64_t first = 0;  // The position of the first of these rows in the pass.
  bool for_training = false;

  [[nodiscard]] uint64_t key(int64_t row) const { return search::derive(pass_key, first + row); }
};

// Turns stored rows into a model's inputs and targets, on their own device and without synchronising it. A row's result
// depends only on that row and its key. Thread-safe.
using Preparation = std::function<Batch(const at::Tensor& features, const at::Tensor& targets, const Draws& draws)>;

// Some rows of the data. Each row of a tensor is contiguous. Nobody may write to them, so threads can share them.
struct Rows {
  at::Tensor features;  // A table's are float32 [rows, inputs].
  at::Tensor targets;   // Classes are int64 [rows], or [rows, points]. Amounts are float32 [rows, 1].
  std::shared_ptr<const std::vector<int64_t>> chosen;  // Indices of a subset of the tensors' rows. Null for all.
  Preparation prepare;                                 // Empty if they are ready as they are.
  int64_t scored_at_once = 0;                          // The largest batch size for evaluation, or 0 for the default.
  LoaderOf load;  // If it is set, batches come from that, and these rows are only a sample.

  [[nodiscard]] int64_t size() const { return chosen ? std::ssize(*chosen) : features.size(0); }
  // Where a row is in the tensors.
  [[nodiscard]] int64_t index_of(int64_t row) const { return chosen ? (*chosen)[row] : row; }
  // The same tensors, of which only these rows count.
  [[nodiscard]] Rows subset(std::vector<int64_t> indices) const {
    return {features, targets, std::make_shared<const std::vector<int64_t>>(std::move(indices)), prepare,
            scored_at_once};
  }
};

}  // namespace hfta::tuner
