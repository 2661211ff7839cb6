#pragma once

#include <string>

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

}  // namespace hfta::tuner
