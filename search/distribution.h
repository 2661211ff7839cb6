#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "search/value.h"

namespace hfta::search {

// One of a list of different values. A constant is a list of one.
struct Choice {
  std::vector<Value> values;
  std::vector<double> probabilities;  // Empty for equal chances. Otherwise one per value, each above 0, in any scale.
  bool operator==(const Choice&) const = default;
};

// Evenly spaced numbers with equal chances: (first + i * stride) / 10^decimals, for i from 0 to last_index.
// They are counted in whole units, so that three steps of 0.1 give 0.3 exactly.
struct Steps {
  int64_t first = 0;
  int64_t stride = 1;
  uint64_t last_index = 0;  // Less than the largest uint64_t.
  int decimals = 0;
  bool integer = true;  // Whether the values are int64_t or double. Integers have no decimals.
  bool operator==(const Steps&) const = default;
};

// A continuous distribution, whose draws may be rounded to a multiple of q.
struct Range {
  enum class Shape { kUniform, kLogUniform, kNormal, kLogNormal, kBeta };

  Shape shape = Shape::kUniform;
  double a = 0;          // min, min, mu, mu or a, in the order of the shapes.
  double b = 1;          // max, max, sigma, sigma or b. The log-uniform bounds are values, not exponents.
  double q = 0;          // 0 does not round.
  bool integer = false;  // Whether the values are int64_t, which needs a whole q.
  // Draws are cut off at these, before rounding.
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
  bool operator==(const Range&) const = default;
};

using Distribution = std::variant<Choice, Steps, Range>;

// The steps from `min` up to at most `max`. Empty if they need more than 15 digits. Needs min <= max and step > 0.
[[nodiscard]] std::optional<Steps> decimal_steps(double min, double max, double step);

// The value at quantile u, for 0 < u < 1. With a uniform u, this is a draw.
[[nodiscard]] Value quantile(const Distribution& distribution, double u);

// The quantiles that give a value: a point for a continuous distribution, and an interval for a discrete one.
struct Span {
  double low = 0;
  double high = 0;

  [[nodiscard]] double middle() const { return (low + high) / 2; }
};
// Empty if no draw gives the value.
[[nodiscard]] std::optional<Span> quantiles_of(const Distribution& distribution, const Value& value);

// How many values there are. Empty for reals, and for rounded draws that have no bounds.
[[nodiscard]] std::optional<uint64_t> count_values(const Distribution& distribution);

// For a distribution that can be counted: the value at an index, and the reverse.
[[nodiscard]] Value value_at(const Distribution& distribution, uint64_t index);
[[nodiscard]] std::optional<uint64_t> index_of(const Distribution& distribution, const Value& value);

// These are for the continuous distribution under a Range, without its rounding and its cut-offs.
// The least and the greatest number, which may be infinite.
[[nodiscard]] Span support(const Range& range);

// The chance of a draw below x, for any x.
[[nodiscard]] double cdf(const Range& range, double x);

// The reverse, for 0 < u < 1.
[[nodiscard]] double inverse_cdf(const Range& range, double u);

[[nodiscard]] double normal_cdf(double z);

}  // namespace hfta::search
