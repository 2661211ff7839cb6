#pragma once

#include <string>

#include "search/value.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// A node for `to_json` to write. A real always has a point or an exponent, so it reads back as a real, and infinity
// is 1e999, since JSON has no word for it.
[[nodiscard]] Node to_node(const search::Value& value);
[[nodiscard]] Node to_node(const search::Params& params);

// Compact JSON, which `parse_yaml` also reads. Scalars that are not quoted are written as they are.
[[nodiscard]] std::string to_json(const Node& node);

}  // namespace hfta::tuner
