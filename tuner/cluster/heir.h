#pragma once

#include <functional>
#include <memory>

#include "tuner/cluster/exchange.h"
#include "tuner/train/executor.h"

namespace hfta::tuner {

// An executor for a coordinator with no workers, after one that had some was killed. It first gives the reports that
// those workers left in the exchange, and closes that once they are saved. All else is `own`'s to train.
// The last two arguments are as for Dispatcher.
[[nodiscard]] std::unique_ptr<Executor> inherit_reports(const Exchange& exchange, std::unique_ptr<Executor> own,
                                                        int64_t most_unsaved, std::function<bool()> is_ours);

}  // namespace hfta::tuner
