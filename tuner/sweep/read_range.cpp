#include "tuner/sweep/read_distribution.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "search/decimal.h"
#include "search/distribution.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {
namespace {

using search::Range;
using Shape = Range::Shape;

// What min and max stand for.
enum class Bounds { kValues, kExponents, kInverseExponents };

struct Family {
  const char* name;
  Shape shape;
  bool has_q_form = true;
  Bounds bounds = Bounds::kValues;
};

// X is log-uniform exactly when 1/X is, so the inverse forms differ only in how their bounds are written.
constexpr std::array<Family, 8> kFamilies = {{
    {"uniform", Shape::kUniform},
    {"log_uniform_values", Shape::kLogUniform},
    {"log_uniform", Shape::kLogUniform, true, Bounds::kExponents},
    {"inv_log_uniform_values", Shape::kLogUniform, false},
    {"inv_log_uniform", Shape::kLogUniform, false, Bounds::kInverseExponents},
    {"normal", Shape::kNormal},
    {"log_normal", Shape::kLogNormal},
    {"beta", Shape::kBeta},
}};

Limits limits_of(const Declaration& declaration) {
  return declaration.spec != nullptr ? declaration.spec->limits : Limits();
}

std::string key_name(const Declaration& declaration, std::string_view key) {
  return fmt::format("{} of {}", key, declaration.name);
}

const Node& bound(const Declaration& declaration, const char* key) {
  if (const Node* node = declaration.node.get(key)) return *node;
  fail(declaration.node, fmt::format("{} has no `{}`.", declaration.name, key), "Give it both `min` and `max`.");
}

template <typename Number>
void check_order(const Declaration& declaration, Number min, Number max) {
  if (min <= max) return;
  fail(bound(declaration, "min"), fmt::format("min of {} is above its max: {} and {}.", declaration.name, min, max),
       "Swap them.");
}

bool is_spelt_whole(const Node* node) {
  return node == nullptr || std::holds_alternative<int64_t>(read_untyped(*node));
}

search::Steps real_steps(const Declaration& declaration, double min, double max, double step) {
  if (const auto steps = search::decimal_steps(min, max, step)) return *steps;
  fail(declaration.node, fmt::format("the steps of {} need more than 15 digits.", declaration.name),
       "Round its numbers, or use a larger step.");
}

void read_exponents(const Declaration& declaration, const std::string& distribution, Bounds bounds, Range& range,
                    Remarks& remarks) {
  const double min = read_real(bound(declaration, "min"), key_name(declaration, "min"));
  const double max = read_real(bound(declaration, "max"), key_name(declaration, "max"));
  check_order(declaration, min, max);
  range.a = std::exp(bounds == Bounds::kExponents ? min : -max);
  range.b = std::exp(bounds == Bounds::kExponents ? max : -min);
  const std::string meaning = fmt::format("the bounds of {} are exponents of e, so {} runs from {:g} to {:g}.",
                                          distribution, declaration.name, range.a, range.b);
  const std::string fix = fmt::format("For bounds that are the values themselves, write {}_values.", distribution);
  Limits limits = limits_of(declaration);
  limits.below_max = false;
  if (range.a == 0 || !limits.contains(range.a) || !limits.contains(range.b)) {
    fail(declaration.node, meaning, fmt::format("It must be {}. {}", limits_of(declaration).describe(), fix));
  }
  if (min > 0) {
    remarks.warn(declaration.node, meaning + " " + fix);
  } else {
    remarks.notice(declaration.node, meaning);
  }
}

void read_bounds(const Declaration& declaration, const std::string& distribution, Range& range) {
  Limits limits = limits_of(declaration);
  const Node& min = bound(declaration, "min");
  range.a = read_real(min, key_name(declaration, "min"), limits);
  limits.below_max = false;  // The upper end is never drawn.
  range.b = read_real(bound(declaration, "max"), key_name(declaration, "max"), limits);
  check_order(declaration, range.a, range.b);
  if (range.shape == Shape::kLogUniform && range.a <= 0) {
    fail(min, fmt::format("{} needs a min above 0, but that of {} is {}.", distribution, declaration.name, range.a),
         "0 has no logarithm. Use a small min such as 1e-6, or list `values` that include 0.");
  }
}

void read_shape_numbers(const Declaration& declaration, Range& range) {
  const ShapeNames names = names_of(range.shape);
  const bool is_beta = range.shape == Shape::kBeta;
  const double most = is_beta ? 1e6 : range.shape == Shape::kLogNormal ? 70 : 1e300;  // So that no draw overflows.
  const Limits positive = {.min = 0, .max = most, .above_min = is_beta};
  range.a = is_beta ? 1 : 0;
  if (const Node* a = declaration.node.get(names.a)) {
    range.a = read_real(*a, key_name(declaration, names.a), is_beta ? positive : Limits{.min = -most, .max = most});
  }
  if (const Node* b = declaration.node.get(names.b)) range.b = read_real(*b, key_name(declaration, names.b), positive);
  if (range.b == 0) {
    range.a = range.b = range.shape == Shape::kLogNormal ? std::exp(range.a) : range.a;
    range.shape = Shape::kUniform;
  }
}

void read_rounding(const Declaration& declaration, bool is_q_form, Range& range) {
  const Node* q = declaration.node.get("q");
  range.integer = declaration.spec != nullptr ? declaration.spec->is_integer() : is_q_form && is_spelt_whole(q);
  if (is_q_form || range.integer) range.q = 1;
  if (q == nullptr) return;
  range.q = range.integer ? static_cast<double>(read_integer(*q, key_name(declaration, "q"), kAboveZero))
                          : read_real(*q, key_name(declaration, "q"), kAboveZero);
}

// Cuts off the draws that the parameter cannot take, which tails and rounding can give.
void keep_valid(const Declaration& declaration, Range& range, Remarks& remarks) {
  const Limits limits = limits_of(declaration);
  double lowest = limits.min;
  double highest = limits.max;
  if (range.q > 0) {
    double top = std::floor(limits.max / range.q + 1e-9);
    if (std::isfinite(top) && !limits.contains(search::decimal_multiple(top, range.q))) --top;
    lowest = (std::ceil(limits.min / range.q) - 0.5) * range.q;
    highest = (top + 0.5) * range.q;
  }
  const search::Span ends = search::support(range);
  if (ends.low >= lowest && ends.high <= highest) return;
  const double kept = search::cdf(range, highest) - search::cdf(range, lowest);
  const std::string rule = fmt::format("{} must be {}", declaration.name, limits.describe());
  if (kept < 0.01) fail(declaration.node, rule + ", and almost no draw is.", "Move the distribution into that range.");
  range.lowest = lowest;
  range.highest = highest;
  if (kept < 0.999) {
    remarks.notice(declaration.node, fmt::format("{}, so {:.2g}% of its draws are left out.", rule, 100 * (1 - kept)));
  }
}

// In a grid, Weights & Biases reads q_uniform as steps from min that stop before max.
search::Steps grid_steps(const Declaration& declaration, const Range& range, Remarks& remarks) {
  search::Steps steps = real_steps(declaration, range.a, range.b, range.q);
  if (steps.last_index > 0 && search::index_of(steps, range.b)) {
    --steps.last_index;
    remarks.notice(declaration.node,
                   fmt::format("in a grid, q_uniform stops before its max, as in Weights & Biases. To try {} = {} too, "
                               "write {{min: {}, max: {}, step: {}}}.",
                               declaration.name, range.b, range.a, range.b, range.q));
  }
  if (declaration.spec != nullptr && range.integer)
    (void)read_integer(bound(declaration, "min"), key_name(declaration, "min"));
  steps.integer = range.integer && steps.decimals == 0;
  return steps;
}

}  // namespace

ShapeNames names_of(Shape shape) {
  const char* name = std::ranges::find(kFamilies, shape, &Family::shape)->name;
  if (shape == Shape::kUniform || shape == Shape::kLogUniform) return {name, "min", "max"};
  return shape == Shape::kBeta ? ShapeNames{name, "a", "b"} : ShapeNames{name, "mu", "sigma"};
}

std::vector<std::string> range_names() {
  std::vector<std::string> names;
  for (const Family& family : kFamilies) {
    names.emplace_back(family.name);
    if (family.has_q_form) names.push_back(std::string("q_") + family.name);
  }
  return names;
}

bool has_integer_bounds(const Declaration& declaration) {
  if (declaration.spec != nullptr) return declaration.spec->is_integer();
  return std::ranges::all_of(std::array{"min", "max", "step"},
                             [&](const char* key) { return is_spelt_whole(declaration.node.get(key)); });
}

search::Distribution read_steps(const Declaration& declaration, bool whole, Remarks& remarks) {
  const Node* step = declaration.node.get("step");
  const auto read_three = [&](auto read) {
    const auto min = read(bound(declaration, "min"), key_name(declaration, "min"), limits_of(declaration));
    const auto max = read(bound(declaration, "max"), key_name(declaration, "max"), limits_of(declaration));
    check_order(declaration, min, max);
    return std::array{min, max, step != nullptr ? read(*step, key_name(declaration, "step"), kAboveZero) : 1};
  };
  search::Steps steps;
  search::Value max_value;
  if (whole || has_integer_bounds(declaration)) {
    const auto [min, max, stride] = read_three(read_integer);
    const uint64_t span = static_cast<uint64_t>(max) - static_cast<uint64_t>(min);
    steps = {.first = min, .stride = stride, .last_index = std::min(span / stride, ~uint64_t{1})};
    steps.integer = declaration.spec == nullptr || declaration.spec->is_integer();
    max_value = max;
  } else {
    const auto [min, max, stride] = read_three(read_real);
    steps = real_steps(declaration, min, max, stride);
    max_value = max;
  }
  if (!search::index_of(steps, max_value)) {
    remarks.notice(declaration.node, fmt::format("the steps of {} end at {}, short of its max.", declaration.name,
                                                 search::to_text(search::value_at(steps, steps.last_index))));
  }
  return steps;
}

search::Distribution read_range(const Declaration& declaration, const std::string& distribution, Remarks& remarks) {
  const bool is_q_form = distribution.starts_with("q_");
  const Family& family = *std::ranges::find(kFamilies, distribution.substr(is_q_form ? 2 : 0), &Family::name);
  const ShapeNames names = names_of(family.shape);
  if (const Node* q = declaration.node.find("q"); q != nullptr && !is_q_form && family.has_q_form) {
    fail(*q, fmt::format("{} does not round, so it takes no q.", distribution),
         fmt::format("Write q_{}.", distribution));
  }
  std::vector<std::string> keys = {names.a, names.b, "distribution", "when"};
  if (is_q_form) keys.emplace_back("q");
  check_keys(declaration.node, fmt::format("{}, which is {}", declaration.name, distribution), keys);

  Range range{.shape = family.shape};
  if (family.bounds != Bounds::kValues) {
    read_exponents(declaration, distribution, family.bounds, range, remarks);
  } else if (family.shape == Shape::kUniform || family.shape == Shape::kLogUniform) {
    read_bounds(declaration, distribution, range);
  } else {
    read_shape_numbers(declaration, range);
  }
  read_rounding(declaration, is_q_form, range);
  if (declaration.in_grid && distribution == "q_uniform") return grid_steps(declaration, range, remarks);
  keep_valid(declaration, range, remarks);
  if (const search::Span ends = search::support(range); ends.low == ends.high) {
    Node only = to_node(search::quantile(range, 0.5));
    only.place = declaration.node.place;
    return search::Choice{.values = {read_value(only, declaration.name, declaration.spec)}};
  }
  if (declaration.in_grid) {
    fail(declaration.node,
         fmt::format("a grid needs the values of {} one by one, but it is {}.", declaration.name, distribution),
         "List `values`, give `min`, `max` and `step`, or use `method: random`.");
  }
  return range;
}

}  // namespace hfta::tuner
