#include "tuner/data/core/split.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/data/core/shuffle.h"

namespace hfta::tuner {
namespace {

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

  if (settings.group_by) {
    method_text_ = ", by the groups of " + in_quotes(*settings.group_by);
    assign_groups(RowGroups::by_group(keys.first(rows), classes, settings.seed), settings, test, validation);
  } else if (in_order_) {
    method_text_ = settings.order_by ? ", in the order of " + in_quotes(*settings.order_by) : ", in the file's order";
    assign_groups(RowGroups::in_order(rows, keys), settings, test, validation);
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

void Split::assign_groups(RowGroups row_groups, const DataSettings& settings, int64_t test, int64_t validation) {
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
