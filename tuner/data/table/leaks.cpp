#include "tuner/data/table/leaks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tuner/data/core/shuffle.h"

namespace hfta::tuner {
namespace {

constexpr size_t kLeastRows = 30, kMostRows = 5000;
constexpr size_t kMostPairedColumns = 200;

// How much the target differs from each of these rows to the next.
double roughness(const Column& target, std::span<const int64_t> rows) {
  double sum = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    const double step = target.values[rows[i]] - target.values[rows[i - 1]];
    sum += target.categories.empty() ? step * step : step != 0 ? 1 : 0;
  }
  return sum;
}

// Whether rows with near values have nearly the same target. `rows` are in a random order.
bool decides(const Column& input, const Column& target, std::vector<int64_t> rows) {
  const double by_chance = roughness(target, rows);
  const auto value_of = [&](int64_t row) {
    return std::isnan(input.values[row]) ? std::numeric_limits<double>::infinity() : input.values[row];
  };
  std::ranges::stable_sort(rows, {}, value_of);
  const auto between_classes = static_cast<double>(target.categories.size());  // Even a copy has these steps.
  const double share = target.categories.empty() ? 0.005 : 0.02;
  return by_chance > 4 * between_classes && roughness(target, rows) - between_classes <= share * by_chance;
}

bool are_terms_of(const Column& one, const Column& other, const Column& target, std::span<const int64_t> rows) {
  const auto holds = [&](const auto& formula) {
    size_t tried = 0;
    for (const int64_t row : rows) {
      const double result = formula(one.values[row], other.values[row]), wanted = target.values[row];
      if (std::isnan(result)) continue;
      if (std::abs(result - wanted) > 1e-3 * std::abs(wanted)) return false;
      ++tried;
    }
    return tried >= kLeastRows;
  };
  return holds(std::plus()) || holds(std::minus()) || holds(std::multiplies()) || holds(std::divides());
}

}  // namespace

std::vector<std::string> warn_of_leaks(const Columns& columns, const std::string& file) {
  if (columns.rows() < kLeastRows || columns.inputs.size() < 2) return {};
  std::vector<int64_t> rows = shuffled(std::ssize(columns.target.values), 0, "leaks");
  rows.resize(std::min(rows.size(), kMostRows));
  const bool is_amount = columns.task() == TaskKind::kRegression;
  std::vector<std::string> leaks;
  std::vector<const Column*> numbers;
  for (const Column& input : columns.inputs) {
    if (input.dates && is_amount && input.missing() == 0) continue;  // A series that drifts follows its dates closely.
    if (decides(input, columns.target, rows)) {
      leaks.push_back(input.label());
    } else if (is_amount && input.categories.empty() && numbers.size() < kMostPairedColumns) {
      numbers.push_back(&input);
    }
  }
  for (size_t one = 0; one < numbers.size(); ++one) {
    for (size_t other = 0; other < one; ++other) {
      const Column &a = *numbers[other], &b = *numbers[one];
      if (are_terms_of(a, b, columns.target, rows) || are_terms_of(b, a, columns.target, rows)) {
        leaks.push_back(a.label() + " with " + b.label());
      }
    }
  }
  if (leaks.empty()) return {};
  return {
      fmt::format("{}: the target follows almost exactly from {}. Set a column that is not known before the target "
                  "is to `ignore` in `columns` under `data`, or the scores will flatter.",
                  file, list_names(leaks, 8))};
}

}  // namespace hfta::tuner
