#pragma once

#include <string>
#include <vector>

#include "search/space.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// One entry of a `when`: a value, a list of values, or {not: either of those}. `name` is the parameter that it tests,
// and `spec` gives its type, if it has one. Throws InputError.
[[nodiscard]] search::Condition read_condition(const Node& entry, const std::string& name, const ParameterSpec* spec);

// The same requirements in one canonical form: one condition per name, with names and values in order.
[[nodiscard]] std::vector<search::Condition> simplify(const std::vector<search::Condition>& conditions);

// "optimizer is sgd or rmsprop and momentum is not 0"
[[nodiscard]] std::string describe(const std::vector<search::Condition>& conditions);

}  // namespace hfta::tuner
