#include "tuner/data/table/bins.h"

#include <algorithm>
#include <cmath>

#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {
namespace {

constexpr size_t kLeastLeafRows = 5;
constexpr double kLeastGain = 12;  // In variances of the target. Chance alone gains 1 at a given place.

// The sum of some rows' targets, each an amount or a one-hot vector.
class TargetSum {
 public:
  TargetSum(size_t classes, double origin) : sums_(std::max<size_t>(classes, 1)), origin_(origin) {}

  // A `sign` of -1 takes the row out.
  void add(const Observation& row, double sign = 1) {
    const bool is_amount = sums_.size() == 1;
    const double part = is_amount ? row.target - origin_ : 1;
    double& sum = sums_[is_amount ? 0 : static_cast<size_t>(row.target)];
    squared_sum_ += part * (2 * sign * sum + part);
    sum += sign * part;
    sum_of_squares_ += sign * part * part;
    rows_ += sign;
  }

  [[nodiscard]] double squared_error() const { return sum_of_squares_ - squared_sum_ / rows_; }

 private:
  std::vector<double> sums_;
  double origin_;  // Near the amounts, so that a large offset costs no precision.
  double squared_sum_ = 0, sum_of_squares_ = 0, rows_ = 0;
};

struct Leaf {
  std::span<const Observation> rows;
  double squared_error = 0;
  size_t cut = 0;  // The rows before its best split.
  double gain = 0;
};

Leaf leaf_of(std::span<const Observation> rows, size_t classes) {
  TargetSum before(classes, rows.front().target), after = before;
  for (const Observation& row : rows) after.add(row);
  Leaf leaf{.rows = rows, .squared_error = after.squared_error()};
  for (size_t cut = 1; cut + kLeastLeafRows <= rows.size(); ++cut) {
    before.add(rows[cut - 1]);
    after.add(rows[cut - 1], -1);
    if (cut < kLeastLeafRows || rows[cut - 1].value == rows[cut].value) continue;
    if (const double gain = leaf.squared_error - before.squared_error() - after.squared_error(); gain > leaf.gain) {
      leaf.cut = cut;
      leaf.gain = gain;
    }
  }
  return leaf;
}

}  // namespace

// A value counts by the root of its rows, so that a very common one, such as 0, leaves bins for the others.
std::vector<double> quantiles_of(std::span<const Observation> rows) {
  std::vector<double> distinct, middles;
  double total = 0;
  for (auto first = rows.begin(); first != rows.end();) {
    const auto last = std::ranges::upper_bound(first, rows.end(), first->value, {}, &Observation::value);
    const double weight = std::sqrt(static_cast<double>(last - first));
    distinct.push_back(first->value);
    middles.push_back(total + weight / 2);
    total += weight;
    first = last;
  }
  if (std::ssize(distinct) <= kMostBins + 1) return distinct;
  std::vector<double> quantiles = {distinct.front()};
  for (int64_t bin = 1; bin < kMostBins; ++bin) {
    const auto found =
        std::lower_bound(middles.begin(), middles.end() - 1, total * static_cast<double>(bin) / kMostBins);
    quantiles.push_back(distinct[found - middles.begin()]);
  }
  quantiles.push_back(distinct.back());
  quantiles.erase(std::ranges::unique(quantiles).begin(), quantiles.end());
  return quantiles;
}

std::vector<std::pair<double, double>> splits_of(std::span<const Observation> rows, size_t classes) {
  if (rows.empty()) return {};
  std::vector leaves = {leaf_of(rows, classes)};
  const double least_gain = kLeastGain * leaves.front().squared_error / static_cast<double>(rows.size());
  std::vector<std::pair<double, double>> splits;
  while (std::ssize(splits) < kMostSplits) {
    const auto best = std::ranges::max_element(leaves, {}, &Leaf::gain);
    const Leaf parent = *best;
    if (parent.cut == 0 || parent.gain <= least_gain) break;
    splits.emplace_back(parent.rows[parent.cut - 1].value, parent.rows[parent.cut].value);
    *best = leaf_of(parent.rows.first(parent.cut), classes);
    leaves.push_back(leaf_of(parent.rows.subspan(parent.cut), classes));
  }
  return splits;
}

}  // namespace hfta::tuner
