#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hfta::tuner {

// features[f][row]. None is NaN.
using Features = std::vector<std::vector<double>>;

// A least-squares decision tree, grown until a leaf would have fewer than two rows.
class RegressionTree {
 public:
  // Learns `targets` from the given rows, of which there is at least one.
  RegressionTree(const Features& features, std::span<const double> targets, std::span<const size_t> rows);

  [[nodiscard]] double predict(const Features& features, size_t row) const;

 private:
  struct Node {
    double mean = 0;
    size_t feature = 0;
    double threshold = 0;
    size_t below = 0;  // The node for values up to the threshold, or 0 in a leaf.
    size_t above = 0;
  };

  size_t grow(const Features& features, std::span<const double> targets, std::span<size_t> rows);

  std::vector<Node> nodes_;
};

}  // namespace hfta::tuner
