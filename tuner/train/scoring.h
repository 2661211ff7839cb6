#pragma once

#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// Each slot's metrics on the validation or test rows of a feed, with names that start with `prefix`, as in "val_".
[[nodiscard]] std::vector<storage::Metrics> score_array(const Problem& problem, const Feed& feed, fused::Array& array,
                                                        BatchSource& batches, const std::string& prefix);

// Throws InputError if the sweep's metric cannot be measured on this data. Gives notes on what the metrics mean here.
[[nodiscard]] std::vector<std::string> check_metrics(const Sweep& sweep, const Dataset& dataset);

}  // namespace hfta::tuner
