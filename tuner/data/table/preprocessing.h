#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/data/table/columns.h"

namespace hfta::tuner {

[[nodiscard]] int64_t count_inputs(const Columns& columns);

// The columns that `Preprocessing::json` wrote of, with their categories but no values. Throws InputError if the JSON
// is not a table's.
[[nodiscard]] Columns stored_columns(std::string_view json);

// Null unless the JSON is for a model that embeds its inputs.
[[nodiscard]] std::shared_ptr<const TableEncoding> stored_encoding(std::string_view json);

// Turns rows into a model's inputs and targets, by statistics of the training rows alone. A number becomes
// (value - mean) * factor, and 0 if it is missing. A category is 1 or 0, times its factor. An input that is constant
// over the training rows has the factor 0, since its weights would never learn what another value means.
class Preprocessing {
 public:
  // The columns must outlive it. If it `is_embedded`, its JSON also holds a TableEncoding.
  Preprocessing(const Columns& columns, std::span<const int64_t> training_rows, bool is_embedded = false);
  // As it was stored. The columns are those of `stored_columns`, with any values.
  Preprocessing(const Columns& columns, std::string_view json);

  // Fills a row-major [rows, inputs] array.
  void write_features(std::span<const int64_t> rows, float* features) const;

  // For regression: the target is `output * target_scale() + target_mean()`.
  [[nodiscard]] double target_mean() const { return target_mean_; }
  [[nodiscard]] double target_scale() const { return target_scale_; }

  // All of this, as docs/data.md describes it.
  [[nodiscard]] std::string json() const;

 private:
  struct Input {
    const Column* column = nullptr;
    int64_t category = -1;  // Negative for a number, a part, or the number of an embedded category.
    std::string part;
    double mean = 0;
    double factor = 0;
    std::vector<double> quantiles;
    std::vector<std::pair<double, double>> splits;

    // From the column's value to the input's, before it is standardised.
    [[nodiscard]] std::function<double(double)> reader() const;
  };

  [[nodiscard]] static std::vector<Input> inputs_of(const Columns& columns);

  const Columns& columns_;
  std::vector<Input> inputs_;
  double target_mean_ = 0;
  double target_scale_ = 1;
  std::pair<double, double> target_range_;
  bool is_embedded_ = false;
};

}  // namespace hfta::tuner
