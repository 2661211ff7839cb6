#pragma once

#include <cstddef>
#include <string>

#include "tuner/cluster/exchange.h"
#include "tuner/cluster/vitals.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// A worker waits while this many of its reports lie in the exchange, as they do if its coordinator is dead.
inline constexpr size_t kMostUnreadLetters = 256;

// The life of a worker process: it takes jobs and trains them, one at a time, and never opens the database. Returns,
// after a checkpoint, on a signal, at its crew's word, or when the exchange or its job is no longer there.
// Throws if it cannot go on, with the phase of the vitals at kUnable unless its job may be the cause.
void work(Problem& problem, const Exchange& exchange, const std::string& crew, int64_t place, Vitals& vitals);

// A digest of our code in this process, and LibTorch's version. Only equal builds are sure to give equal numbers.
[[nodiscard]] std::string build_id();

}  // namespace hfta::tuner
