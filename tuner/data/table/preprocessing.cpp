#include "tuner/data/table/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/spelling.h"
#include "search/random.h"
#include "tuner/base/error.h"
#include "tuner/data/table/bins.h"
#include "tuner/data/table/parts.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kRowsPerTile = 256;  // Columns become rows a tile at a time, to stay in the cache.

struct Moments {
  double mean = 0;
  double deviation = 0;  // Of the population, as in scikit-learn. Exactly 0 for equal values.
};

// Those that are not missing.
std::vector<double> values_in(const Column& column, std::span<const int64_t> rows,
                              const std::function<double(double)>& read) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const int64_t row : rows) {
    if (const double value = read(column.values[row]); !std::isnan(value)) values.push_back(value);
  }
  return values;
}

Moments moments(std::span<const double> values) {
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

// Sorted by value.
std::vector<Observation> observations(const Column& column, const Column& target, std::span<const int64_t> rows,
                                      const std::function<double(double)>& read) {
  std::vector<Observation> all;
  all.reserve(rows.size());
  for (const int64_t row : rows) {
    if (const double value = read(column.values[row]); !std::isnan(value)) all.push_back({value, target.values[row]});
  }
  std::ranges::stable_sort(all, {}, &Observation::value);
  return all;
}

Json describe(const Column& column) {
  return {{"column", column.name.empty() ? Json() : Json(column.name)}, {"number", column.number}};
}

// What reading new rows needs, for a column of numbers.
void describe_numbers(const Column& column, Json& entry) {
  if (column.dates) entry["dates"] = word_for(*column.dates, kDateWords);
  if (!column.notation.unit.empty()) entry["unit"] = column.notation.unit;
  if (!column.notation.sentinels.empty()) entry["sentinels"] = column.notation.sentinels;
  double least = std::nan(""), most = least;
  for (const double value : column.values) {
    least = std::fmin(least, value);
    most = std::fmax(most, value);
  }
  entry["range"] = {least, most};
}

Column column_of(const Json& entry) {
  Column column{.name = entry.at("column").is_null() ? "" : entry.at("column").get<std::string>(),
                .number = entry.at("number").get<size_t>(),
                .categories = entry.value("categories", std::vector<std::string>()),
                .notation = {entry.value("unit", ""), entry.value("sentinels", std::vector<double>())},
                .is_embedded = entry.contains("categories")};
  if (entry.contains("dates")) {
    const auto word = std::ranges::find(kDateWords, entry.at("dates").get<std::string>());
    column.dates = static_cast<DateOrder>(word - kDateWords.begin());
  }
  if (entry.contains("range")) {
    column.known_range = entry.at("range").get<std::pair<double, double>>();
  } else if (const double factor = entry.value("factor", 0.0);
             factor > 0 && entry.contains("mean") && !entry.contains("category")) {
    const double mean = entry.at("mean");  // A sweep of schema 3 has only these two.
    column.known_range = {mean - 3 / factor, mean + 3 / factor};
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
    if (entry.contains("part")) columns.inputs.back().parts.push_back(entry.at("part").get<std::string>());
  }
  columns.width = stored.value("columns", std::max(columns.target.number, columns.inputs.back().number));
  return columns;
}

int64_t count_inputs(const Columns& columns) {
  int64_t count = 0;
  for (const Column& column : columns.inputs) count += column.inputs();
  return count;
}

std::shared_ptr<const TableEncoding> stored_encoding(std::string_view json) {
  const Json stored = Json::parse(json);
  if (!stored.contains("embedded")) return nullptr;
  const auto encoding = std::make_shared<TableEncoding>(TableEncoding{.hash = search::derive(0, json)});
  for (const Json& entry : stored.at("inputs")) {
    TableEncoding::Input& input = encoding->inputs.emplace_back();
    if (entry.contains("categories")) input.categories = std::ssize(entry.at("categories"));
    if (!entry.contains("quantiles")) continue;
    const auto standardised = [&](double value) {
      return (value - entry.value("mean", 0.0)) * entry.at("factor").get<double>();
    };
    for (const double quantile : entry.at("quantiles")) input.quantiles.push_back(standardised(quantile));
    for (const Json& sides : entry.at("splits"))
      input.splits.emplace_back(standardised(sides.at(0)), standardised(sides.at(1)));
  }
  if (const Json& target = stored.at("target"); target.contains("scale")) {
    const double mean = target.at("mean"), scale = target.at("scale");
    const auto [least, most] = target.at("trained_range").get<std::pair<double, double>>();
    encoding->target_origin = (std::min(least, 0.0) - mean) / scale;
    encoding->target_most = (most - mean) / scale;
  }
  return encoding;
}

std::function<double(double)> Preprocessing::Input::reader() const {
  if (!part.empty()) return part_named(part);
  if (category >= 0)
    return [index = static_cast<double>(category)](double value) { return value == index ? 1.0 : 0.0; };
  if (column->is_embedded) return [](double value) { return value + 1; };
  return std::identity();
}

std::vector<Preprocessing::Input> Preprocessing::inputs_of(const Columns& columns) {
  std::vector<Input> inputs;
  for (const Column& column : columns.inputs) {
    if (column.categories.empty() || column.is_embedded) inputs.push_back({.column = &column});
    for (int64_t i = 0; i < std::ssize(column.categories) && !column.is_embedded; ++i) {
      inputs.push_back({.column = &column, .category = i});
    }
    for (const std::string& part : column.parts) inputs.push_back({.column = &column, .part = part});
  }
  return inputs;
}

Preprocessing::Preprocessing(const Columns& columns, std::span<const int64_t> training_rows, bool is_embedded)
    : columns_(columns), inputs_(inputs_of(columns)), is_embedded_(is_embedded) {
  std::vector<size_t> counts;  // Of the categories of the column at hand.
  for (Input& input : inputs_) {
    const Column& column = *input.column;
    if (input.category == 0) {
      counts.assign(column.categories.size(), 0);
      for (const double value : values_in(column, training_rows, std::identity())) ++counts[static_cast<size_t>(value)];
    }
    if (!column.categories.empty()) {
      const bool varies =
          column.is_embedded || (counts[input.category] > 0 && counts[input.category] < training_rows.size());
      input.factor = varies ? 1 : 0;
      continue;
    }
    const auto [mean, deviation] = moments(values_in(column, training_rows, input.reader()));
    if (input.part.empty()) input.mean = mean;
    input.factor = deviation == 0 ? 0 : input.part.empty() ? 1 / deviation : 1;
    if (!is_embedded) continue;
    const std::vector<Observation> rows = observations(column, columns.target, training_rows, input.reader());
    input.quantiles = quantiles_of(rows);
    input.splits = splits_of(rows, columns.target.categories.size());
  }
  if (columns.task() == TaskKind::kRegression) {
    const std::vector<double> values = values_in(columns.target, training_rows, std::identity());
    const auto [mean, deviation] = moments(values);
    target_mean_ = mean;
    target_scale_ = deviation > 0 ? deviation : 1;
    const auto [least, most] = std::ranges::minmax(values);
    target_range_ = {least, most};
  }
}

Preprocessing::Preprocessing(const Columns& columns, std::string_view json)
    : columns_(columns), inputs_(inputs_of(columns)) {
  const Json stored = Json::parse(json);
  for (size_t i = 0; Input& input : inputs_) {
    const Json& entry = stored.at("inputs").at(i++);
    input.mean = entry.value("mean", 0.0);
    input.factor = entry.at("factor").get<double>();
  }
  target_mean_ = stored.at("target").value("mean", 0.0);
  target_scale_ = stored.at("target").value("scale", 1.0);
}

void Preprocessing::write_features(std::span<const int64_t> rows, float* features) const {
  constexpr double kLargest = std::numeric_limits<float>::max();
  std::vector<std::function<double(double)>> readers(inputs_.size());
  std::ranges::transform(inputs_, readers.begin(), &Input::reader);
  for (size_t first = 0; first < rows.size(); first += kRowsPerTile) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Input& input = inputs_[i];
      for (size_t at = first; at < std::min(first + kRowsPerTile, rows.size()); ++at) {
        const double value = readers[i](input.column->values[rows[at]]);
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
    describe_numbers(columns_.target, target);
    target["mean"] = target_mean_;
    target["scale"] = target_scale_;
    if (is_embedded_) target["trained_range"] = target_range_;
  }
  Json inputs = Json::array();
  for (const Input& input : inputs_) {
    const Column& column = *input.column;
    Json entry = describe(column);
    if (input.category >= 0) entry["category"] = column.categories[input.category];
    if (column.is_embedded) entry["categories"] = column.categories;
    if (!input.part.empty()) entry["part"] = input.part;
    if (input.part.empty() && column.categories.empty()) describe_numbers(column, entry);
    if (input.part.empty() && !column.is_embedded) entry["mean"] = input.mean;
    entry["factor"] = input.factor;
    if (input.quantiles.size() > 2) {
      entry["quantiles"] = input.quantiles;
      entry["splits"] = input.splits;
    }
    inputs.push_back(std::move(entry));
  }
  Json all = {{"task", word_for(columns_.task(), kTaskWords)}, {"target", target}, {"inputs", inputs}};
  if (is_embedded_) all["embedded"] = true;
  if (!columns_.has_header) all["columns"] = columns_.width;
  if (columns_.has_decimal_commas) all["decimal"] = name_of_mark(',');
  return all.dump();
}

}  // namespace hfta::tuner
