#pragma once

#include "tuner/coordinate/ledger.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// For a sweep with a model of the user's: builds the winner anew, gives it its checkpoint, and scores it through its
// own code. Throws std::runtime_error if a score differs from the stored one by more than rounding explains.
void check_winner(Problem& problem, const Ledger& ledger);

}  // namespace hfta::tuner
