#pragma once

#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

// Tries a sweep's own model on a few rows, to learn how to call it and whether it is the code of stored results.
namespace hfta::tuner {

// Fills in the model's fingerprint and how it takes rows. Throws InputError, with the first failure, if it works in no
// trial of a sample. Call it before anything trains.
void examine_model(Sweep& sweep, const Dataset& dataset);

// The same in a worker, with `stored` as the coordinator made it. Returns whether the two have the same code. It tries
// only one trial, since another may end the process.
[[nodiscard]] bool examine_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset);

enum class CodeChange {
  kNone,
  kSource,     // It does the same as far as was tried, but its source differs, and there are ways that were not tried.
  kBehaviour,  // It does something else, or was edited where no try can tell.
};

// From the fingerprint of `stored` to the code of `wanted`.
[[nodiscard]] CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const Dataset& dataset);
// The same for a table that is not at hand, on blank rows. Code that branches on its inputs is compared by its source.
[[nodiscard]] CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const TaskShape& shape);

}  // namespace hfta::tuner
