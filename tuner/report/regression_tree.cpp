#include "tuner/report/regression_tree.h"

#include <algorithm>
#include <utility>

namespace hfta::tuner {
namespace {

constexpr size_t kFewestInLeaf = 2;
constexpr double kLeastGain = 1e-12;  // Less is rounding.

struct Cut {
  double gain = kLeastGain;  // The fall in squared error.
  double threshold = 0;
};

Cut best_cut(std::span<const double> feature, std::span<const double> targets, std::span<const size_t> rows,
             double mean) {
  std::vector<std::pair<double, double>> points;
  points.reserve(rows.size());
  for (const size_t row : rows) points.emplace_back(feature[row], targets[row] - mean);
  std::ranges::sort(points);
  Cut best;
  double sum = 0;
  for (size_t below = 1; below + kFewestInLeaf <= points.size(); ++below) {
    sum += points[below - 1].second;
    if (below < kFewestInLeaf || points[below - 1].first == points[below].first) continue;
    const double gain = sum * sum / static_cast<double>(below) + sum * sum / static_cast<double>(points.size() - below);
    if (gain > best.gain) best = {gain, points[below - 1].first};
  }
  return best;
}

}  // namespace

RegressionTree::RegressionTree(const Features& features, std::span<const double> targets,
                               std::span<const size_t> rows) {
  std::vector<size_t> order(rows.begin(), rows.end());
  grow(features, targets, order);
}

size_t RegressionTree::grow(const Features& features, std::span<const double> targets, std::span<size_t> rows) {
  Node node;
  for (const size_t row : rows) node.mean += targets[row] / static_cast<double>(rows.size());
  double gain = kLeastGain;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    const Cut cut = best_cut(features[feature], targets, rows, node.mean);
    if (cut.gain <= gain) continue;
    gain = cut.gain;
    node.feature = feature;
    node.threshold = cut.threshold;
  }
  const size_t index = nodes_.size();
  nodes_.emplace_back();
  if (gain > kLeastGain) {
    const auto is_below = [&](size_t row) { return features[node.feature][row] <= node.threshold; };
    const size_t count = std::partition(rows.begin(), rows.end(), is_below) - rows.begin();
    node.below = grow(features, targets, rows.first(count));
    node.above = grow(features, targets, rows.subspan(count));
  }
  nodes_[index] = node;
  return index;
}

double RegressionTree::predict(const Features& features, size_t row) const {
  const Node* node = &nodes_.front();
  while (node->below != 0) node = &nodes_[features[node->feature][row] <= node->threshold ? node->below : node->above];
  return node->mean;
}

}  // namespace hfta::tuner
