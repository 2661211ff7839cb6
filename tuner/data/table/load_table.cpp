#include "tuner/data/table/load_table.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <numeric>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text.h"
#include "tuner/data/core/split.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/classes.h"
#include "tuner/data/table/columns.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/data/table/table_split.h"

namespace hfta::tuner {
namespace {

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

Fold table_fold(const Columns& columns, const FoldRows& rows, c10::Device device) {
  const Preprocessing preprocessing(columns, rows.train);
  return {.train = make_rows(columns, preprocessing, rows.train, device),
          .validation = make_rows(columns, preprocessing, rows.validation, device),
          .test = make_rows(columns, preprocessing, rows.test, device),
          .target_scale = preprocessing.target_scale(),
          .preprocessing = preprocessing.json()};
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
  return shape;
}

int64_t bytes_of_fold(const Columns& columns) {
  return static_cast<int64_t>(columns.rows() * (count_inputs(columns) * sizeof(float) + sizeof(int64_t)));
}

LoadedData unsplit_table(const std::shared_ptr<const Columns>& columns, const DataSettings& settings) {
  FoldRows rows{.train = std::vector<int64_t>(columns->rows())};
  std::iota(rows.train.begin(), rows.train.end(), 0);
  return {
      .shape = shape_of_table(*columns, rows.train, settings),
      .bytes = bytes_of_fold(*columns),
      .fold = [columns, rows](int64_t /*index*/, c10::Device device) { return table_fold(*columns, rows, device); }};
}

}  // namespace

TaskShape shape_of_columns(const Columns& columns) {
  return {.kind = columns.task(), .row = {count_inputs(columns)}, .outputs = columns.target.inputs()};
}

LoadedData load_table(const DataSettings& settings) {
  check_table_settings(settings);
  const auto columns =
      std::make_shared<const Columns>(parse_columns(read_data_text(settings.path, settings.encoding), settings));
  const Split split = split_table(*columns, settings);
  FoldRows last = split.rows(split.folds() - 1);
  // All folds share one loss, so its class weights are computed from the rows of all.
  if (split.folds() > 1) last.train.insert(last.train.end(), last.validation.begin(), last.validation.end());
  return {.shape = shape_of_table(*columns, last.train, settings),
          .folds = split.folds(),
          .has_test = !last.test.empty(),
          .bytes = split.folds() * bytes_of_fold(*columns),
          .description = describe(*columns, split, settings),
          .notices = columns->notices,
          .warnings = warn_of_split(*columns, split, settings),
          .columns = columns->decisions,
          .classes = columns->target.categories,
          .fingerprint = fingerprint(*columns),
          .fold = [columns, split](int64_t index,
                                   c10::Device device) { return table_fold(*columns, split.rows(index), device); },
          .unsplit = std::bind_front(unsplit_table, columns, settings)};
}

}  // namespace hfta::tuner
