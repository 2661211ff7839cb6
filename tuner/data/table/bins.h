#pragma once

#include <span>
#include <utility>
#include <vector>

// Where a column of numbers is cut into bins.
namespace hfta::tuner {

// A training row in which the column has a value.
struct Observation {
  double value = 0;
  double target = 0;  // An amount, or a class's number.
};

// Up to kMostBins + 1 distinct values, from the least to the most. The rows are sorted by value.
[[nodiscard]] std::vector<double> quantiles_of(std::span<const Observation> rows);

// Up to kMostSplits places at which the target changes by more than chance, as a decision tree on this column alone
// finds them, best first. Each is the two values on its sides. The rows are sorted by value; amounts have 0 `classes`.
[[nodiscard]] std::vector<std::pair<double, double>> splits_of(std::span<const Observation> rows, size_t classes);

}  // namespace hfta::tuner
