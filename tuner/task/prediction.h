#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "tuner/base/safetensors.h"
#include "tuner/data/table/columns.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// The mean prediction of some runs of a trial for the rows of `columns`, whose inputs have values. Each run is its
// weights, with their "preprocessing" as metadata. The result is float64 [rows, outputs]: the classes' probabilities,
// or the amount in the target's units. The trial's own module computes it, on the CPU and in float32.
// Throws InputError if the weights do not fit the model's code.
[[nodiscard]] at::Tensor predict(const Sweep& sweep, const search::Params& params, std::span<const TensorFile> runs,
                                 const Columns& columns);

}  // namespace hfta::tuner
