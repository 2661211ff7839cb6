#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/data_settings.h"
#include "tuner/sweep/node.h"

// The `data` section. Both functions throw InputError.
namespace hfta::tuner {

inline const std::vector<std::string> kDataKeys = {
    "path",       "target",      "task",     "header",        "separator", "decimal",         "dates",
    "missing",    "columns",     "positive", "class_weights", "split",     "order_by",        "group_by",
    "validation", "test",        "folds",    "seed",          "labels",    "validation_path", "validation_labels",
    "test_path",  "test_labels", "resize",   "crop_padding",  "flip",      "tokens",          "context"};

[[nodiscard]] DataSettings read_data(const Node& node, uint64_t sweep_seed, Remarks& remarks);

// Refuses keys that mean nothing to the sweep's models.
void check_data_keys(const Node& node, const DataSettings& data);

}  // namespace hfta::tuner
