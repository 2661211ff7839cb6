#include "tuner/data/core/split.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/data/core/shuffle.h"

namespace hfta::tuner {
namespace {

// Groups of rows that a split keeps together: those with one value of `group_by`, or of `order_by`.
class RowGroups {
 public:
  // `groups` numbers each row's group, from 0 with no gaps. `classes` is empty, or has each row's.
  static RowGroups by_group(std::span<const double> groups, std::span<const double> classes, uint64_t seed);
  // `places` are the values to order by. If it is empty, each row is a group, in the file's order.
  static RowGroups in_order(int64_t rows, std::span<const double> places) { return {rows, places, true}; }

  // The groups that are not yet taken, and their rows.
  [[nodiscard]] int64_t count() const { return std::ssize(remaining_); }
  [[nodiscard]] int64_t rows() const;

  // Removes whole groups with about `rows` rows in all, and returns those rows. An ordered split takes the last groups;
  // otherwise they are random, stratified by class. It takes at least one group and leaves at least `leave`, which must
  // be below `count()`.
  [[nodiscard]] std::vector<int64_t> take(int64_t rows, int64_t leave);

 private:
  struct Group {
    int64_t first = 0;  // In `rows_`.
    int64_t size = 0;
  };

  RowGroups(int64_t rows, std::span<const double> keys, bool is_ordered);
  [[nodiscard]] std::vector<bool> choose_last(int64_t rows, int64_t most) const;
  [[nodiscard]] std::vector<bool> choose_evenly(int64_t rows, int64_t most) const;

  bool is_ordered_;
  std::vector<int64_t> rows_;  // Sorted by group.
  std::vector<Group> remaining_;
};

RowGroups::RowGroups(int64_t rows, std::span<const double> keys, bool is_ordered)
    : is_ordered_(is_ordered), rows_(rows) {
  std::iota(rows_.begin(), rows_.end(), 0);
  if (!keys.empty()) std::ranges::stable_sort(rows_, {}, [&](int64_t row) { return keys[row]; });
  for (int64_t at = 0; at < rows; ++at) {
    if (at == 0 || keys.empty() || keys[rows_[at]] != keys[rows_[at - 1]]) remaining_.push_back({.first = at});
    ++remaining_.back().size;
  }
}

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

constexpr int64_t kTest = -2;
constexpr int64_t kAlwaysTrain = -1;

int64_t share_of(int64_t rows, double share) {
  return share > 0 ? std::max<int64_t>(1, std::llround(share * static_cast<double>(rows))) : 0;
}

// Moves `count` evenly spaced rows out of `order`. As that is sorted by class, the sample is stratified.
std::vector<int64_t> take_evenly(std::vector<int64_t>& order, int64_t count) {
  const auto size = static_cast<int64_t>(order.size());
  std::vector<int64_t> taken;
  std::vector<int64_t> left;
  int64_t deficit = size / 2;
  for (const int64_t row : order) {
    deficit += count;
    (deficit >= size ? taken : left).push_back(row);
    deficit %= size;
  }
  order = std::move(left);
  return taken;
}

}  // namespace

Split::Split(RowCounts counts, std::span<const double> classes, const DataSettings& settings,
             std::span<const double> keys)
    : folds_(std::max<int64_t>(settings.folds, 1)),
      in_order_(settings.in_order),
      parts_(counts[Origin::kMain], kAlwaysTrain) {
  const int64_t rows = counts[Origin::kMain];
  const int64_t test = share_of(rows, settings.test);
  const int64_t validation = counts[Origin::kValidation] > 0 ? 0 : share_of(rows, settings.validation);
  const std::string place = settings.at();
  if (folds_ == 1 && validation + counts[Origin::kValidation] == 0) {
    throw InputError(place + "trials need validation rows to be compared on.\nSet `validation` above 0, such as 0.2.");
  }
  if (rows - test < (folds_ > 1 ? folds_ : validation + 1)) {
    const std::string wanted = folds_ > 1 ? counted(folds_, "fold") : counted(validation, "validation row");
    throw InputError(fmt::format("{}{} has {}, which is too few for {}, {} and training.\nAdd rows, or lower `{}`{}.",
                                 place, settings.path.string(), counted(rows, "row"), counted(test, "test row"), wanted,
                                 folds_ > 1 ? "folds" : "validation", test > 0 ? " or `test`" : ""));
  }

  if (settings.group_by || in_order_) {
    assign_groups(classes, keys, settings, test, validation);
  } else {
    assign_rows(classes, settings.seed, test, validation);
  }
  parts_.insert(parts_.end(), counts[Origin::kValidation], 0);
  parts_.insert(parts_.end(), counts[Origin::kTest], kTest);
}

void Split::assign_rows(std::span<const double> classes, uint64_t seed, int64_t test, int64_t validation) {
  std::vector<int64_t> order = shuffled(std::ssize(parts_), seed, "split");
  if (!classes.empty()) std::ranges::stable_sort(order, {}, [&](int64_t row) { return classes[row]; });
  for (const int64_t row : take_evenly(order, test)) parts_[row] = kTest;
  if (folds_ == 1) {
    for (const int64_t row : take_evenly(order, validation)) parts_[row] = 0;
  } else {
    for (size_t i = 0; i < order.size(); ++i) parts_[order[i]] = static_cast<int64_t>(i) % folds_;
  }
}

void Split::assign_groups(std::span<const double> classes, std::span<const double> keys, const DataSettings& settings,
                          int64_t test, int64_t validation) {
  RowGroups row_groups = settings.group_by ? RowGroups::by_group(keys.first(parts_.size()), classes, settings.seed)
                                           : RowGroups::in_order(std::ssize(parts_), keys);
  method_text_ = settings.order_by ? ", in the order of " + in_quotes(*settings.order_by) : ", in the file's order";
  if (settings.group_by) method_text_ = ", by the groups of " + in_quotes(*settings.group_by);
  const int64_t validated = folds_ > 1 || validation > 0 ? folds_ : 0;
  // In order, the first fold trains on what precedes it.
  const int64_t only_trained = folds_ == 1 || in_order_ ? 1 : 0;
  const int64_t needed = validated + only_trained + (test > 0 ? 1 : 0);
  if (row_groups.count() < needed) {
    throw InputError(
        fmt::format("{}{} has {}, but the split needs at least {}.\n{}", settings.at(), settings.path.string(),
                    counted(row_groups.count(), in_order_ ? "place" : "group") + (in_order_ ? " in its order" : ""),
                    needed, folds_ > 1 ? "Lower `folds`, or add rows." : "Name a column with more different values."));
  }
  if (test > 0) {
    for (const int64_t row : row_groups.take(test, needed - 1)) parts_[row] = kTest;
  }
  for (int64_t fold = validated - 1; fold >= 0; --fold) {
    const int64_t others = fold + only_trained;
    for (const int64_t row : row_groups.take(folds_ > 1 ? row_groups.rows() / (others + 1) : validation, others))
      parts_[row] = fold;
  }
}

FoldRows Split::rows(int64_t fold) const {
  FoldRows result;
  for (int64_t row = 0; row < std::ssize(parts_); ++row) {
    if (in_order_ && parts_[row] > fold) continue;
    (parts_[row] == kTest ? result.test : parts_[row] == fold ? result.validation : result.train).push_back(row);
  }
  return result;
}

std::string Split::describe() const {
  const FoldRows first = rows(0);
  return (folds_ > 1 ? fmt::format("{} folds of {} rows in all", folds_, parts_.size() - first.test.size())
                     : fmt::format("{} to train, {} to validate", first.train.size(), first.validation.size())) +
         (first.test.empty() ? "" : fmt::format(", {} to test", first.test.size())) + method_text_;
}

}  // namespace hfta::tuner
