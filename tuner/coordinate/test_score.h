#pragma once

#include "tuner/coordinate/ledger.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// Measures the kept weights of the winner on the test rows, unless there are none or it was done before.
// No other trial sees those rows, so they cannot take part in the choice. The caller commits.
void test_winner(Problem& problem, Ledger& ledger);

}  // namespace hfta::tuner
