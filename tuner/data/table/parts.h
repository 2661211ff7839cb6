#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuner/data/table/values.h"

// Further inputs that a column gives beside its value, by the names that docs/data.md lists.
namespace hfta::tuner {

// 1 where the column has no value.
inline constexpr const char* kMissingPart = "missing";

// The time of day, the weekday and the time of year, as far as the column's dates can show an effect of each.
[[nodiscard]] std::vector<std::string> date_parts(const Column& column);

// From a column's value, which may be NaN, to the part's. Throws InputError for an unknown name.
[[nodiscard]] std::function<double(double)> part_named(const std::string& name);

}  // namespace hfta::tuner
