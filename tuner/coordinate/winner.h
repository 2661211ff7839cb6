#pragma once

#include "tuner/coordinate/ledger.h"
#include "tuner/train/problem.h"

// Scoring a sweep's winner from its checkpoint. If that is lost, or memory runs out, these only warn.
namespace hfta::tuner {

// Measures it on the test rows, unless there are none or it was done before. No other trial sees those rows, so they
// cannot take part in the choice. The caller commits.
void test_winner(Problem& problem, Ledger& ledger);

// For a sweep with a model of the user's: builds the winner anew, gives it its checkpoint, and scores it through its
// own code. Throws std::runtime_error if a score differs from the stored one by more than rounding explains.
void check_winner(Problem& problem, const Ledger& ledger);

}  // namespace hfta::tuner
