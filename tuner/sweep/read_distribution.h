#pragma once

#include <string>
#include <vector>

#include "search/distribution.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// One parameter's entry in a sweep file.
struct Declaration {
  const Node& node;
  std::string name;
  const ParameterSpec* spec = nullptr;  // Null in a file without data.
  bool in_grid = false;
  bool is_argument = false;  // Of the user's own model or loss.
};

// Reads everything in the entry but `when`. Every value that the result can give is valid for the parameter, and a
// distribution with a single value comes back as a Choice. Throws InputError.
[[nodiscard]] search::Distribution read_distribution(const Declaration& declaration, Remarks& remarks);

// The rest is for numbers that are not listed one by one. These are the distributions that `read_range` takes.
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
