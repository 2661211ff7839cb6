#include "tuner/data/core/row_groups.h"

#include <algorithm>
#include <numeric>

#include "tuner/data/core/shuffle.h"

namespace hfta::tuner {

RowGroups::RowGroups(int64_t rows, std::span<const double> keys, bool is_ordered)
    : is_ordered_(is_ordered), rows_(rows) {
  std::iota(rows_.begin(), rows_.end(), 0);
  if (!keys.empty()) std::ranges::stable_sort(rows_, {}, [&](int64_t row) { return keys[row]; });
  for (int64_t at = 0; at < rows; ++at) {
    if (at == 0 || keys.empty() || keys[rows_[at]] != keys[rows_[at - 1]]) remaining_.push_back({.first = at});
    ++remaining_.back().size;
  }
}

RowGroups RowGroups::in_order(int64_t rows, std::span<const double> places) { return {rows, places, true}; }

RowGroups RowGroups::by_group(std::span<const double> groups, std::span<const double> classes, uint64_t seed) {
  RowGroups row_groups(std::ssize(groups), groups, false);
  // Stratify by each group's mean class, which for two classes is its share of the second.
  std::vector<std::pair<double, Group>> order;
  for (const int64_t index : shuffled(row_groups.count(), seed, "groups")) {
    const Group group = row_groups.remaining_[index];
    double sum = 0;
    for (int64_t i = 0; i < group.size && !classes.empty(); ++i) sum += classes[row_groups.rows_[group.first + i]];
    order.emplace_back(sum / static_cast<double>(group.size), group);
  }
  std::ranges::stable_sort(order, {}, &std::pair<double, Group>::first);
  std::ranges::transform(order, row_groups.remaining_.begin(), &std::pair<double, Group>::second);
  return row_groups;
}

int64_t RowGroups::rows() const {
  int64_t rows = 0;
  for (const Group& group : remaining_) rows += group.size;
  return rows;
}

std::vector<bool> RowGroups::choose_last(int64_t rows, int64_t most) const {
  std::vector<bool> chosen(remaining_.size());
  for (int64_t taken = 0; taken < most; ++taken) {
    const int64_t index = count() - 1 - taken;
    if (taken > 0 && 2 * rows < remaining_[index].size) break;
    chosen[index] = true;
    rows -= remaining_[index].size;
  }
  return chosen;
}

std::vector<bool> RowGroups::choose_evenly(int64_t rows, int64_t most) const {
  const double share = static_cast<double>(rows) / static_cast<double>(this->rows());
  std::vector<bool> chosen(remaining_.size());
  int64_t taken = 0;
  double deficit = 0;
  for (size_t index = 0; index < remaining_.size() && taken < most; ++index) {
    const auto size = static_cast<double>(remaining_[index].size);
    deficit += share * size;
    if (2 * deficit < size) continue;
    chosen[index] = true;
    deficit -= size;
    ++taken;
  }
  if (taken == 0) chosen[std::ranges::min_element(remaining_, {}, &Group::size) - remaining_.begin()] = true;
  return chosen;
}

std::vector<int64_t> RowGroups::take(int64_t rows, int64_t leave) {
  const std::vector<bool> chosen =
      is_ordered_ ? choose_last(rows, count() - leave) : choose_evenly(rows, count() - leave);
  std::vector<int64_t> taken;
  std::vector<Group> left;
  for (size_t index = 0; const Group& group : remaining_) {
    if (chosen[index++]) {
      taken.insert(taken.end(), rows_.begin() + group.first, rows_.begin() + group.first + group.size);
    } else {
      left.push_back(group);
    }
  }
  remaining_ = std::move(left);
  return taken;
}

}  // namespace hfta::tuner
