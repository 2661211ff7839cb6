#pragma once

#include "storage/scores.h"
#include "tuner/base/safetensors.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// As many as the trial's runs were scored at, on average. Throws InputError if it has no score.
[[nodiscard]] int64_t refit_epochs(const search::Trial& trial, const storage::Summary& summary);

// Trains a trial from its start on every row of a table or of tensors, on the CPU, for `epochs` of its schedule. Gives
// its weights, with their "preprocessing" as the metadata. It writes nothing. Throws std::runtime_error if the model
// diverges, or after an interrupt.
[[nodiscard]] TensorFile refit(const Sweep& sweep, const search::Params& params, int64_t epochs, const Dataset& table);

}  // namespace hfta::tuner
