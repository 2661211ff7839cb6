#include "tuner/data/blocks.h"

#include <algorithm>
#include <numeric>

#include "tuner/data/shuffle.h"

namespace hfta::tuner {

Blocks::Blocks(int64_t rows, std::span<const double> keys, bool is_ordered) : is_ordered_(is_ordered), rows_(rows) {
  std::iota(rows_.begin(), rows_.end(), 0);
  if (!keys.empty()) std::ranges::stable_sort(rows_, {}, [&](int64_t row) { return keys[row]; });
  for (int64_t at = 0; at < rows; ++at) {
    if (at == 0 || keys.empty() || keys[rows_[at]] != keys[rows_[at - 1]]) left_.push_back({.first = at});
    ++left_.back().size;
  }
}

Blocks Blocks::in_order(int64_t rows, std::span<const double> places) { return {rows, places, true}; }

Blocks Blocks::by_group(std::span<const double> groups, std::span<const double> classes, uint64_t seed) {
  Blocks blocks(std::ssize(groups), groups, false);
  // A group goes by its mean class, which for two classes is its share of the second.
  std::vector<std::pair<double, Block>> order;
  for (const int64_t index : shuffled(blocks.count(), seed, "groups")) {
    const Block block = blocks.left_[index];
    double sum = 0;
    for (int64_t i = 0; i < block.size && !classes.empty(); ++i) sum += classes[blocks.rows_[block.first + i]];
    order.emplace_back(sum / static_cast<double>(block.size), block);
  }
  std::ranges::stable_sort(order, {}, &std::pair<double, Block>::first);
  std::ranges::transform(order, blocks.left_.begin(), &std::pair<double, Block>::second);
  return blocks;
}

int64_t Blocks::rows() const {
  int64_t rows = 0;
  for (const Block& block : left_) rows += block.size;
  return rows;
}

std::vector<bool> Blocks::choose_last(int64_t rows, int64_t most) const {
  std::vector<bool> chosen(left_.size());
  for (int64_t taken = 0; taken < most; ++taken) {
    const int64_t index = count() - 1 - taken;
    if (taken > 0 && 2 * rows < left_[index].size) break;
    chosen[index] = true;
    rows -= left_[index].size;
  }
  return chosen;
}

std::vector<bool> Blocks::choose_evenly(int64_t rows, int64_t most) const {
  const double share = static_cast<double>(rows) / static_cast<double>(this->rows());
  std::vector<bool> chosen(left_.size());
  int64_t taken = 0;
  double owed = 0;
  for (size_t index = 0; index < left_.size() && taken < most; ++index) {
    const auto size = static_cast<double>(left_[index].size);
    owed += share * size;
    if (2 * owed < size) continue;
    chosen[index] = true;
    owed -= size;
    ++taken;
  }
  if (taken == 0) chosen[std::ranges::min_element(left_, {}, &Block::size) - left_.begin()] = true;
  return chosen;
}

std::vector<int64_t> Blocks::take(int64_t rows, int64_t leave) {
  const std::vector<bool> chosen =
      is_ordered_ ? choose_last(rows, count() - leave) : choose_evenly(rows, count() - leave);
  std::vector<int64_t> taken;
  std::vector<Block> left;
  for (size_t index = 0; const Block& block : left_) {
    if (chosen[index++]) {
      taken.insert(taken.end(), rows_.begin() + block.first, rows_.begin() + block.first + block.size);
    } else {
      left.push_back(block);
    }
  }
  left_ = std::move(left);
  return taken;
}

}  // namespace hfta::tuner
