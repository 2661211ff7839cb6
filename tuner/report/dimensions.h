#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/space.h"
#include "search/trial.h"

namespace hfta::tuner {

struct Bounds {
  double low = 0;
  double high = 0;
};

// The least and the greatest value. Empty unless all are numbers between two ends that the user gave.
[[nodiscard]] std::optional<Bounds> bounds_of(const search::Distribution& distribution);

// Whether it is drawn on a log scale, or is a list of positive numbers that spans a factor of 100 or more.
[[nodiscard]] bool is_logarithmic(const search::Distribution& distribution);

// A parameter as the trials have had it, which with `try_first` may be outside the space.
struct Dimension {
  std::string name;
  const search::Distribution* distribution = nullptr;  // Null if it is not in the space.
  std::vector<search::Value> values;                   // Different ones: numbers in rising order, and then the rest.
  std::vector<std::optional<size_t>> indices;          // Into `values`, for each trial. Empty where it is inactive.
  bool is_numeric = false;                             // All values are finite numbers.
  bool is_logarithmic = false;                         // And they are positive, and suit a log scale.
};

// Every parameter that any trial has, by name. The space must outlive them.
[[nodiscard]] std::vector<Dimension> dimensions_of(const search::Space& space, std::span<const search::Trial> trials);

}  // namespace hfta::tuner
