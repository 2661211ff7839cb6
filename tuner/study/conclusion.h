#pragma once

#include "tuner/coordinate/ledger.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// How many trials must keep their weights for a sweep's ensemble to choose among.
[[nodiscard]] inline int64_t ensemble_candidates(const Sweep& sweep) {
  return sweep.ensemble ? 3 * sweep.ensemble->size : 0;
}

// For a table and a built-in model, once there is a winner: picks any ensemble on the validation rows, scores it on the
// test rows, trains it again on all rows if the sweep asks for that and is finished, and notes the errors that the
// report draws. It does nothing if the ledger has these already. The caller commits. Throws RefitInterrupted.
void conclude_table(Problem& problem, const Dataset& dataset, const RunOptions& options, Ledger& ledger);

}  // namespace hfta::tuner
