#pragma once

#include <functional>
#include <memory>

#include "tuner/cluster/exchange.h"
#include "tuner/train/executor.h"

namespace hfta::tuner {

// For resuming without workers after a coordinator with workers was killed. The result first delivers the reports that
// they left in the exchange, and closes it once those are saved. `local` does all the training.
// The last two arguments are as for Dispatcher.
[[nodiscard]] std::unique_ptr<Executor> with_leftover_reports(const Exchange& exchange, std::unique_ptr<Executor> local,
                                                              int64_t most_unsaved, std::function<bool()> is_ours);

}  // namespace hfta::tuner
