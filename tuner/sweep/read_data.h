#pragma once

#include <cstdint>

#include "tuner/sweep/data_settings.h"
#include "tuner/sweep/yaml/node.h"

// The `data` section. Both functions throw InputError.
namespace hfta::tuner {

[[nodiscard]] DataSettings read_data(const Node& node, uint64_t sweep_seed, Remarks& remarks);

// Refuses keys that mean nothing to the sweep's models.
void check_data_keys(const Node& node, const DataSettings& data);

}  // namespace hfta::tuner
