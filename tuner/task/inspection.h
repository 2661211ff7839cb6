#pragma once

#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

// Tries the user's model on a few rows before anything trains, to learn how to call it.
namespace hfta::tuner {

// Fills in how the sweep's model takes rows and is scored, and its fingerprint. Throws InputError, with the first
// failure, if it works in no trial of a sample.
void inspect_model(Sweep& sweep, const Dataset& dataset);

// The same in a worker, with `stored` as the coordinator made it. Returns whether the two have the same code. It tries
// only one trial, since another may crash the process.
[[nodiscard]] bool inspect_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset);

}  // namespace hfta::tuner
