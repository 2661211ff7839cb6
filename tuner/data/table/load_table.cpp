#include "tuner/data/table/load_table.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/text.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/data/table/table_file.h"
#include "tuner/data/table/target.h"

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
  constexpr int64_t kRowsPerChanceCopy = 500;  // So few are no sign of a fault, and hardly move a score.
  std::vector<uint64_t> trained;
  trained.reserve(rows.train.size());
  for (const int64_t row : rows.train) trained.push_back(columns.row_hashes[row]);
  std::ranges::sort(trained);
  std::string counts;
  for (const auto& [part, scored] : {std::pair("validation", &rows.validation), std::pair("test", &rows.test)}) {
    const auto copies = std::ranges::count_if(
        *scored, [&](int64_t row) { return std::ranges::binary_search(trained, columns.row_hashes[row]); });
    if (copies <= std::max<int64_t>(1, std::ssize(*scored) / kRowsPerChanceCopy)) continue;
    counts += fmt::format("{}{} of {}", counts.empty() ? "" : " and ", copies,
                          counted(scored->size(), fmt::format("{} row", part)));
  }
  if (counts.empty()) return;
  warnings.push_back(
      fmt::format("{}: the training rows{} also hold {}. If those are copies they flatter the scores: remove them, or "
                  "keep them together with `group_by` under `data`.",
                  settings.path.string(), fold, counts));
}

std::string describe(const Columns& columns, const Split& split, const DataSettings& settings) {
  const Column& target = columns.target;
  const std::string name = target.name.empty() ? fmt::format("column {}", target.number) : in_quotes(target.name);
  const std::string task = columns.task() == TaskKind::kRegression
                               ? "regression of " + name
                               : fmt::format("classification of {} into {} classes", name, target.categories.size());
  return fmt::format("{}: {}{}, {}; {}{}; {}", settings.path.filename().string(), counted(columns.rows(), "row"),
                     columns.has_header ? "" : " with no header", counted(count_inputs(columns), "input"), task,
                     settings.task ? "" : " (inferred)", split.describe());
}

Rows make_rows(const Columns& columns, const Preprocessing& preprocessing, const std::vector<int64_t>& rows,
               c10::Device device) {
  const int64_t count = std::ssize(rows);
  const at::Tensor features = at::empty({count, count_inputs(columns)}, at::kFloat);
  preprocessing.write_features(rows, features.data_ptr<float>());

  const std::vector<double>& values = columns.target.values;
  at::Tensor targets;
  if (columns.task() == TaskKind::kClassification) {
    targets = at::empty({count}, at::kLong);
    auto* label = targets.data_ptr<int64_t>();
    for (const int64_t row : rows) *label++ = static_cast<int64_t>(values[row]);
  } else {
    targets = at::empty({count, 1}, at::kFloat);
    auto* amount = targets.data_ptr<float>();
    for (const int64_t row : rows) {
      *amount++ = static_cast<float>((values[row] - preprocessing.target_mean()) / preprocessing.target_scale());
    }
  }
  return {.features = features.to(device), .targets = targets.to(device)};
}

Fold table_fold(const Columns& columns, const FoldRows& rows, bool is_embedded, c10::Device device) {
  const Preprocessing preprocessing(columns, rows.train, is_embedded);
  const std::string json = preprocessing.json();
  return {.train = make_rows(columns, preprocessing, rows.train, device),
          .validation = make_rows(columns, preprocessing, rows.validation, device),
          .test = make_rows(columns, preprocessing, rows.test, device),
          .target_scale = preprocessing.target_scale(),
          .preprocessing = json,
          .encoding = is_embedded ? stored_encoding(json) : nullptr};
}

void check_table_settings(const DataSettings& settings) {
  const auto refuse = [&](std::string_view fix) {
    return InputError(fmt::format("{}{} is read as a table.\n{}", settings.at(), settings.path.string(), fix));
  };
  if (settings.resize > 0 || settings.crop_padding > 0 || settings.flip) {
    throw refuse("Remove resize, crop_padding and flip, which are for images.");
  }
  if (!settings.labels.empty() || !settings.validation_labels.empty() || !settings.test_labels.empty()) {
    throw refuse("It needs no file of labels: name their column with `target`.");
  }
}

// Balanced class weights are computed from the rows `weighed`.
TaskShape shape_of_table(const Columns& columns, std::span<const int64_t> weighed, const DataSettings& settings) {
  TaskShape shape = shape_of_columns(columns);
  shape.class_weights = weigh_classes(columns.target, weighed, settings);
  if (settings.is_embedded) shape.encoding = stored_encoding(Preprocessing(columns, weighed, true).json());
  return shape;
}

int64_t bytes_of_fold(const Columns& columns) {
  return static_cast<int64_t>(columns.rows() * (count_inputs(columns) * sizeof(float) + sizeof(int64_t)));
}

LoadedData unsplit_table(const std::shared_ptr<const Columns>& columns, const DataSettings& settings) {
  FoldRows rows{.train = std::vector<int64_t>(columns->rows())};
  std::iota(rows.train.begin(), rows.train.end(), 0);
  return {.shape = shape_of_table(*columns, rows.train, settings),
          .bytes = bytes_of_fold(*columns),
          .fold = [columns, rows, settings](int64_t /*index*/, c10::Device device) {
            return table_fold(*columns, rows, settings.is_embedded, device);
          }};
}

Columns read_table_columns(DataSettings settings) {
  const std::string text = read_table_text(settings);
  return parse_columns(text, settings);
}

}  // namespace

TaskShape shape_of_columns(const Columns& columns) {
  return {.kind = columns.task(),
          .row = {count_inputs(columns)},
          .outputs = std::max<int64_t>(1, std::ssize(columns.target.categories))};
}

LoadedData load_table(const DataSettings& settings) {
  check_table_settings(settings);
  const auto columns = std::make_shared<const Columns>(read_table_columns(settings));
  const Split split = split_table(*columns, settings);
  FoldRows last = split.rows(split.folds() - 1);
  // All folds share one loss, so its class weights are computed from the rows of all.
  if (split.folds() > 1) last.train.insert(last.train.end(), last.validation.begin(), last.validation.end());
  return {.shape = shape_of_table(*columns, last.train, settings),
          .folds = split.folds(),
          .has_test = !last.test.empty(),
          .is_in_order = settings.in_order || columns->time_column.has_value(),
          .bytes = split.folds() * bytes_of_fold(*columns),
          .description = describe(*columns, split, settings),
          .notices = columns->notices,
          .warnings = warn_of_split(*columns, split, settings),
          .columns = columns->decisions,
          .classes = columns->target.categories,
          .fingerprint = fingerprint(*columns),
          .fold =
              [columns, split, settings](int64_t index, c10::Device device) {
                return table_fold(*columns, split.rows(index), settings.is_embedded, device);
              },
          .unsplit = std::bind_front(unsplit_table, columns, settings)};
}

Split split_table(const Columns& columns, const DataSettings& settings) {
  RowCounts counts = columns.added;
  counts[Origin::kMain] = static_cast<int64_t>(columns.rows());
  for (const auto& [origin, rows] : columns.added) counts[Origin::kMain] -= rows;
  const bool has_classes = columns.task() == TaskKind::kClassification;
  DataSettings splitting = settings;
  if (columns.time_column) {
    splitting.in_order = true;
    splitting.order_by = columns.time_column;
  }
  return {counts, has_classes ? std::span(columns.target.values) : std::span<const double>(), splitting,
          columns.split_keys};
}

std::vector<std::string> warn_of_split(const Columns& columns, const Split& split, const DataSettings& settings) {
  const FoldRows rows = split.rows(0);
  const std::string fold = split.folds() > 1 ? " in the first fold" : "";
  std::vector<std::string> warnings = columns.warnings;
  if (columns.task() == TaskKind::kClassification) warn_of_classes(columns, rows, fold, settings, warnings);
  warn_of_duplicates(columns, rows, fold, settings, warnings);
  return warnings;
}

}  // namespace hfta::tuner
