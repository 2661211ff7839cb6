#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Applies one KEY=VALUE to a sweep file's tree. KEY is a path with dots, VALUE is YAML, and null removes the
// key. A path that starts with none of `top_keys` is taken to start with `parameters`. Throws InputError.
void apply_override(Node& root, const std::string& override, const std::vector<std::string>& top_keys);

}  // namespace hfta::tuner
