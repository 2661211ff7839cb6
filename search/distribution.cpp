#include "search/distribution.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "search/decimal.h"

namespace hfta::search {
namespace {

uint64_t uniform_index(uint64_t count, double u) {
  return std::min(count - 1, static_cast<uint64_t>(u * static_cast<double>(count)));
}

Span uniform_span(uint64_t count, uint64_t index) {
  const auto n = static_cast<double>(count);
  return {static_cast<double>(index) / n, static_cast<double>(index + 1) / n};
}

// The sum of a choice's probabilities before `index`.
double weight_before(const Choice& choice, uint64_t index) {
  return std::accumulate(choice.probabilities.begin(), choice.probabilities.begin() + static_cast<int64_t>(index), 0.0);
}

uint64_t weighted_index(const Choice& choice, double u) {
  double left = u * weight_before(choice, choice.values.size());
  uint64_t index = 0;
  for (; index + 1 < choice.values.size(); ++index) {
    left -= choice.probabilities[index];
    if (left < 0) break;
  }
  return index;
}

const Choice* if_weighted(const Distribution& distribution) {
  const auto* choice = std::get_if<Choice>(&distribution);
  return choice != nullptr && !choice->probabilities.empty() ? choice : nullptr;
}

// What is left of a range after its cut-offs.
Span ends_of(const Range& range) {
  const Span ends = support(range);
  return {std::max(ends.low, range.lowest), std::min(ends.high, range.highest)};
}

// The first and last multiple of q that a draw can round to, counted in q. An end that lies half way between two
// multiples gives the outer one no chance, and the margin keeps rounding in the division from giving it one.
Span multiples_of(const Range& range) {
  constexpr double kMargin = 1e-9;
  const Span ends = ends_of(range);
  const double first = std::floor(ends.low / range.q + 0.5 + kMargin);
  return {first, std::max(first, std::ceil(ends.high / range.q - 0.5 - kMargin))};
}

Value multiple_value(const Range& range, double multiple) {
  const double x = decimal_multiple(multiple, range.q);
  if (range.integer) return static_cast<int64_t>(std::clamp(x, -9e18, 9e18));
  return x;
}

std::optional<double> multiple_of(const Range& range, const Value& value) {
  const auto x = to_number(value);
  if (!x) return std::nullopt;
  const double multiple = std::round(*x / range.q);
  const Span multiples = multiples_of(range);
  if (multiple < multiples.low || multiple > multiples.high) return std::nullopt;
  if (!same_value(multiple_value(range, multiple), value)) return std::nullopt;
  return multiple;
}

Value range_quantile(const Range& range, double u) {
  const double inside = std::lerp(cdf(range, range.lowest), cdf(range, range.highest), u);
  const double x = inverse_cdf(range, std::clamp(inside, 0x1p-60, 1 - 0x1p-53));
  if (range.q > 0) {
    const Span multiples = multiples_of(range);
    return multiple_value(range, std::clamp(std::round(x / range.q), multiples.low, multiples.high));
  }
  const Span ends = ends_of(range);  // The upper end is never drawn: a beta2 of 1 is not valid.
  return std::min(std::max(x, ends.low), std::nextafter(ends.high, ends.low));
}

std::optional<Span> range_quantiles(const Range& range, const Value& value) {
  const double below = cdf(range, range.lowest);
  const double mass = cdf(range, range.highest) - below;
  const auto position = [&](double x) { return std::clamp((cdf(range, x) - below) / mass, 0.0, 1.0); };
  if (range.q > 0) {
    const auto multiple = multiple_of(range, value);
    if (!multiple) return std::nullopt;
    return Span{position((*multiple - 0.5) * range.q), position((*multiple + 0.5) * range.q)};
  }
  const auto x = to_number(value);
  const Span ends = ends_of(range);
  if (!x || *x < ends.low || *x > ends.high) return std::nullopt;
  const double u = position(*x);
  return Span{u, u};
}

// Unsigned arithmetic wraps, so steps may span more than the largest int64_t.
Value step_value(const Steps& steps, uint64_t index) {
  const auto units = static_cast<int64_t>(static_cast<uint64_t>(steps.first) + index * steps.stride);
  if (steps.integer) return units;
  return from_units(units, steps.decimals);
}

std::optional<uint64_t> step_index(const Steps& steps, const Value& value) {
  if (!to_number(value)) return std::nullopt;
  const auto below = [&](uint64_t index) {
    const Value step = step_value(steps, index);
    return step.index() == value.index() ? step < value : to_number(step) < to_number(value);
  };
  const auto indices = std::views::iota(uint64_t{0}, steps.last_index);
  const auto index = static_cast<uint64_t>(std::ranges::partition_point(indices, below) - indices.begin());
  return same_value(step_value(steps, index), value) ? std::optional(index) : std::nullopt;
}

}  // namespace

std::optional<Steps> decimal_steps(double min, double max, double step) {
  const int decimals = std::max(decimals_of(min), decimals_of(step));
  const auto first = to_units(min, decimals);
  const auto last = to_units(max, decimals);
  const auto stride = to_units(step, decimals);
  constexpr int64_t kMostExact = 1'000'000'000'000'000;  // Any decimal of 15 digits survives being a double.
  if (!first || !last || !stride || std::max({-*first, *last, *stride}) > kMostExact) return std::nullopt;
  return Steps{.first = *first,
               .stride = *stride,
               .last_index = static_cast<uint64_t>((*last - *first) / *stride),
               .decimals = decimals,
               .integer = false};
}

Value quantile(const Distribution& distribution, double u) {
  if (const auto* range = std::get_if<Range>(&distribution)) return range_quantile(*range, u);
  if (const auto* choice = if_weighted(distribution)) return choice->values[weighted_index(*choice, u)];
  return value_at(distribution, uniform_index(*count_values(distribution), u));
}

std::optional<Span> quantiles_of(const Distribution& distribution, const Value& value) {
  if (const auto* range = std::get_if<Range>(&distribution)) return range_quantiles(*range, value);
  const auto index = index_of(distribution, value);
  if (!index) return std::nullopt;
  if (const auto* choice = if_weighted(distribution)) {
    const double total = weight_before(*choice, choice->values.size());
    return Span{weight_before(*choice, *index) / total, weight_before(*choice, *index + 1) / total};
  }
  return uniform_span(*count_values(distribution), *index);
}

std::optional<uint64_t> count_values(const Distribution& distribution) {
  if (const auto* choice = std::get_if<Choice>(&distribution)) return choice->values.size();
  if (const auto* steps = std::get_if<Steps>(&distribution)) return steps->last_index + 1;
  const auto& range = std::get<Range>(distribution);
  if (range.q == 0) return std::nullopt;
  const Span multiples = multiples_of(range);
  // Past this, doubles no longer tell one multiple from the next.
  if (std::max(std::abs(multiples.low), std::abs(multiples.high)) > 1e15) return std::nullopt;
  return static_cast<uint64_t>(multiples.high - multiples.low) + 1;
}

Value value_at(const Distribution& distribution, uint64_t index) {
  if (const auto* choice = std::get_if<Choice>(&distribution)) return choice->values.at(index);
  if (const auto* steps = std::get_if<Steps>(&distribution)) return step_value(*steps, index);
  const auto& range = std::get<Range>(distribution);
  return multiple_value(range, multiples_of(range).low + static_cast<double>(index));
}

std::optional<uint64_t> index_of(const Distribution& distribution, const Value& value) {
  if (const auto* choice = std::get_if<Choice>(&distribution)) {
    const auto found = std::ranges::find_if(choice->values, [&](const Value& v) { return same_value(v, value); });
    if (found == choice->values.end()) return std::nullopt;
    return found - choice->values.begin();
  }
  if (const auto* steps = std::get_if<Steps>(&distribution)) return step_index(*steps, value);
  const auto& range = std::get<Range>(distribution);
  const auto multiple = multiple_of(range, value);
  if (!multiple) return std::nullopt;
  return static_cast<uint64_t>(*multiple - multiples_of(range).low);
}

}  // namespace hfta::search
