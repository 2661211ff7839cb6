#include "tuner/data/table/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kRowsPerTile = 256;  // Columns become rows a tile at a time, to stay in the cache.

struct Moments {
  double mean = 0;
  double deviation = 0;  // Of the population, as in scikit-learn. Exactly 0 for equal values.
};

Moments moments(const Column& column, std::span<const int64_t> rows) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const int64_t row : rows) {
    if (!std::isnan(column.values[row])) values.push_back(column.values[row]);
  }
  if (values.empty()) return {};
  // Values are summed relative to the first, so that a large offset costs no precision.
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  for (const double value : values) sum += value - values.front();
  const double mean = values.front() + sum / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {.mean = mean, .deviation = std::sqrt(squares / count)};
}

Json describe(const Column& column) {
  return {{"column", column.name.empty() ? Json() : Json(column.name)}, {"number", column.number}};
}

Column column_of(const Json& entry) {
  Column column{.name = entry.at("column").is_null() ? "" : entry.at("column").get<std::string>(),
                .number = entry.at("number").get<size_t>()};
  if (entry.contains("dates")) {
    const auto word = std::ranges::find(kDateWords, entry.at("dates").get<std::string>());
    column.dates = static_cast<DateOrder>(word - kDateWords.begin());
  }
  return column;
}

}  // namespace

Columns stored_columns(std::string_view json) {
  const Json stored = Json::parse(json);
  if (!stored.contains("inputs")) {
    throw InputError("the sweep did not train on a table, and only a table can be predicted for.\n" +
                     spelling.command("export") + " gives the weights and the preprocessing, to use in PyTorch.");
  }
  Columns columns{.target = column_of(stored.at("target")), .has_decimal_commas = stored.contains("decimal")};
  columns.target.categories = stored.at("target").value("classes", std::vector<std::string>());
  columns.has_header = !columns.target.name.empty();
  for (const Json& entry : stored.at("inputs")) {
    Column column = column_of(entry);
    columns.has_header |= !column.name.empty();
    if (columns.inputs.empty() || columns.inputs.back().number != column.number)
      columns.inputs.push_back(std::move(column));
    if (entry.contains("category")) columns.inputs.back().categories.push_back(entry.at("category").get<std::string>());
  }
  columns.width = stored.value("columns", std::max(columns.target.number, columns.inputs.back().number));
  return columns;
}

int64_t count_inputs(const Columns& columns) {
  int64_t count = 0;
  for (const Column& column : columns.inputs) count += column.inputs();
  return count;
}

Preprocessing::Preprocessing(const Columns& columns, std::span<const int64_t> training_rows) : columns_(columns) {
  for (const Column& column : columns.inputs) {
    if (column.categories.empty()) {
      const auto [mean, deviation] = moments(column, training_rows);
      inputs_.push_back({.column = &column, .mean = mean, .factor = deviation > 0 ? 1 / deviation : 0});
      continue;
    }
    std::vector<size_t> counts(column.categories.size());
    for (const int64_t row : training_rows) {
      if (!std::isnan(column.values[row])) ++counts[static_cast<size_t>(column.values[row])];
    }
    for (int64_t i = 0; i < std::ssize(counts); ++i) {
      const bool varies = counts[i] > 0 && counts[i] < training_rows.size();
      inputs_.push_back({.column = &column, .category = i, .factor = varies ? 1.0 : 0.0});
    }
  }
  if (columns.task() == TaskKind::kRegression) {
    const auto [mean, deviation] = moments(columns.target, training_rows);
    target_mean_ = mean;
    target_scale_ = deviation > 0 ? deviation : 1;
  }
}

Preprocessing::Preprocessing(const Columns& columns, std::string_view json) : columns_(columns) {
  const Json stored = Json::parse(json);
  for (const Column& column : columns.inputs) {
    for (int64_t i = 0; i < column.inputs(); ++i) {
      const Json& entry = stored.at("inputs").at(inputs_.size());
      inputs_.push_back({.column = &column,
                         .category = column.categories.empty() ? -1 : i,
                         .mean = entry.at("mean").get<double>(),
                         .factor = entry.at("factor").get<double>()});
    }
  }
  target_mean_ = stored.at("target").value("mean", 0.0);
  target_scale_ = stored.at("target").value("scale", 1.0);
}

void Preprocessing::write_features(std::span<const int64_t> rows, float* features) const {
  constexpr double kLargest = std::numeric_limits<float>::max();
  for (size_t first = 0; first < rows.size(); first += kRowsPerTile) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Input& input = inputs_[i];
      for (size_t at = first; at < std::min(first + kRowsPerTile, rows.size()); ++at) {
        double value = input.column->values[rows[at]];
        if (input.category >= 0) value = value == static_cast<double>(input.category) ? 1 : 0;
        const double scaled = std::isnan(value) ? 0 : (value - input.mean) * input.factor;
        features[at * inputs_.size() + i] = static_cast<float>(std::clamp(scaled, -kLargest, kLargest));
      }
    }
  }
}

std::string Preprocessing::json() const {
  const bool classifies = columns_.task() == TaskKind::kClassification;
  Json target = describe(columns_.target);
  if (classifies) {
    target["classes"] = columns_.target.categories;
  } else {
    target["mean"] = target_mean_;
    target["scale"] = target_scale_;
  }
  Json inputs = Json::array();
  for (const Input& input : inputs_) {
    Json entry = describe(*input.column);
    if (input.category >= 0) entry["category"] = input.column->categories[input.category];
    if (input.column->dates) entry["dates"] = word_for(*input.column->dates, kDateWords);
    entry["mean"] = input.mean;
    entry["factor"] = input.factor;
    inputs.push_back(std::move(entry));
  }
  Json all = {{"task", word_for(columns_.task(), kTaskWords)}, {"target", target}, {"inputs", inputs}};
  if (!columns_.has_header) all["columns"] = columns_.width;
  if (columns_.has_decimal_commas) all["decimal"] = name_of_mark(',');
  return all.dump();
}

}  // namespace hfta::tuner
