#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/read_distribution.h"

// The parts of `read_distribution` for numbers that are not listed one by one.
namespace hfta::tuner {

// The distributions that `read_range` takes.
[[nodiscard]] std::vector<std::string> range_names();

// min, max and an optional step, which defaults to 1. `whole` insists on whole numbers, as int_uniform does.
[[nodiscard]] search::Distribution read_steps(const Declaration& declaration, bool whole, Remarks& remarks);

[[nodiscard]] search::Distribution read_range(const Declaration& declaration, const std::string& distribution,
                                              Remarks& remarks);

// Whether min, max and step, where given, make integers: by the parameter's type or, without one, by their spelling.
[[nodiscard]] bool has_integer_bounds(const Declaration& declaration);

// The name in a sweep file of a range with this shape and no rounding, and of its two numbers.
struct ShapeNames {
  const char* distribution;
  const char* a;
  const char* b;
};
[[nodiscard]] ShapeNames names_of(search::Range::Shape shape);

}  // namespace hfta::tuner
