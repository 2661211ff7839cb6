#pragma once

#include <cstddef>
#include <string>

#include "tuner/cluster/exchange.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// A worker waits while this many of its reports are unread, as happens if its coordinator is dead.
inline constexpr size_t kMostUnreadReports = 256;

// The main loop of a worker process: it takes jobs and trains them, one at a time, and never opens the database.
// Returns, after a checkpoint, on a signal, when its pool asks, or when the exchange or its job is no longer there.
// Throws if it cannot go on, with the phase of the heartbeat at kBroken unless its job may be the cause.
void work(Problem& problem, const Exchange& exchange, const std::string& pool, int64_t rank, Heartbeat& heartbeat);

// A digest of our code in this process, and LibTorch's version. Only equal builds are sure to give equal numbers.
[[nodiscard]] std::string build_id();

}  // namespace hfta::tuner
