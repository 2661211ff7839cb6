#include "tuner/data/table/table_split.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/classes.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kRareRatio = 50;  // A class is very rare if another has this many times its rows.
constexpr size_t kClassesShown = 8;

void warn_of_classes(const Columns& columns, const FoldRows& rows, const std::string& fold,
                     const DataSettings& settings, std::vector<std::string>& warnings) {
  const std::vector<int64_t> trained = count_classes(columns.target, rows.train);
  const std::vector<int64_t> validated = count_classes(columns.target, rows.validation);
  const int64_t most = std::ranges::max(trained);
  std::vector<std::string> rare, untrained, unvalidated;
  for (size_t i = 0; i < trained.size(); ++i) {
    const std::string name = in_quotes(columns.target.categories[i]);
    if (trained[i] == 0) {
      untrained.push_back(name);
    } else if (validated[i] == 0) {
      unvalidated.push_back(name);
    } else if (trained[i] * kRareRatio < most && !settings.balances_classes && settings.class_weights.empty()) {
      rare.push_back(fmt::format("{} ({})", name, trained[i]));
    }
  }
  const auto warn = [&](const std::vector<std::string>& names, const std::string& before, std::string_view after) {
    if (names.empty()) return;
    warnings.push_back(
        fmt::format("{}: {} {}. {}", settings.path.string(), before, list_names(names, kClassesShown), after));
  };
  warn(untrained, fmt::format("no training row{} has the class", fold), "A model cannot learn it: add rows of it.");
  warn(unvalidated, fmt::format("no validation row{} has the class", fold),
       "No score shows whether a model learns it.");
  warn(rare, fmt::format("one class has {} to train on{}, but these are very rare:", counted(most, "row"), fold),
       "If they matter, set `class_weights: balanced` under `data`, and rank by val_balanced_accuracy.");
}

void warn_of_duplicates(const Columns& columns, const FoldRows& rows, const std::string& fold,
                        const DataSettings& settings, std::vector<std::string>& warnings) {
  std::vector<uint64_t> trained;
  trained.reserve(rows.train.size());
  for (const int64_t row : rows.train) trained.push_back(columns.row_hashes[row]);
  std::ranges::sort(trained);
  std::string counts;
  for (const auto& [part, scored] : {std::pair("validation", &rows.validation), std::pair("test", &rows.test)}) {
    const auto copies = std::ranges::count_if(
        *scored, [&](int64_t row) { return std::ranges::binary_search(trained, columns.row_hashes[row]); });
    if (copies == 0) continue;
    counts += fmt::format("{}{} of {}", counts.empty() ? "" : " and ", copies,
                          counted(scored->size(), fmt::format("{} row", part)));
  }
  if (counts.empty()) return;
  warnings.push_back(
      fmt::format("{}: the training rows{} also hold {}. If those are copies they flatter the scores: remove them, or "
                  "keep them together with `group_by` under `data`.",
                  settings.path.string(), fold, counts));
}

}  // namespace

Split split_table(const Columns& columns, const DataSettings& settings) {
  RowCounts counts = columns.added;
  counts[Origin::kMain] = static_cast<int64_t>(columns.rows());
  for (const auto& [origin, rows] : columns.added) counts[Origin::kMain] -= rows;
  const bool has_classes = columns.task() == TaskKind::kClassification;
  return {counts, has_classes ? std::span(columns.target.values) : std::span<const double>(), settings,
          columns.split_keys};
}

std::vector<std::string> warn_of_split(const Columns& columns, const Split& split, const DataSettings& settings) {
  const FoldRows rows = split.rows(0);
  const std::string fold = split.folds() > 1 ? " in the first fold" : "";
  std::vector<std::string> warnings;
  if (columns.task() == TaskKind::kClassification) warn_of_classes(columns, rows, fold, settings, warnings);
  warn_of_duplicates(columns, rows, fold, settings, warnings);
  return warnings;
}

}  // namespace hfta::tuner
