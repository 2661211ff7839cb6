#pragma once

#include "tuner/train/job.h"

namespace hfta::tuner {

// The work of `train`. Returns the last report and sends the others, or throws what the model or an allocation threw.
[[nodiscard]] Report train_array(const Problem& problem, Job job, JobSignals& signals,
                                 const std::function<void(Report)>& send);

}  // namespace hfta::tuner
