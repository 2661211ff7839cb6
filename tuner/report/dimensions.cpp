#include "tuner/report/dimensions.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace hfta::tuner {
namespace {

using Shape = search::Range::Shape;

bool is_finite_number(const search::Value& value) { return std::isfinite(search::to_number(value).value_or(NAN)); }

// 1 and 1.0 are the same value.
bool comes_before(const search::Value& a, const search::Value& b) {
  const std::optional<double> x = search::to_number(a);
  const std::optional<double> y = search::to_number(b);
  if (x.has_value() != y.has_value()) return x.has_value();
  return x && a.index() != b.index() ? x < y : a < b;
}

void index_values(Dimension& dimension, std::span<const search::Trial> trials) {
  std::vector<search::Value>& values = dimension.values;
  std::ranges::sort(values, comes_before);
  values.erase(std::unique(values.begin(), values.end(), search::same_value), values.end());
  for (const search::Trial& trial : trials) {
    std::optional<size_t>& index = dimension.indices.emplace_back();
    const auto found = trial.params.find(dimension.name);
    if (found == trial.params.end()) continue;
    index = std::ranges::lower_bound(values, found->second, comes_before) - values.begin();
  }
}

}  // namespace

std::optional<Bounds> bounds_of(const search::Distribution& distribution) {
  const auto number = [](const search::Value& value) { return *search::to_number(value); };
  if (const auto* choice = std::get_if<search::Choice>(&distribution)) {
    if (!std::ranges::all_of(choice->values, is_finite_number)) return std::nullopt;
    const auto [low, high] = std::ranges::minmax_element(choice->values, comes_before);
    return Bounds{number(*low), number(*high)};
  }
  const auto* range = std::get_if<search::Range>(&distribution);
  if (range != nullptr && range->shape != Shape::kUniform && range->shape != Shape::kLogUniform) return std::nullopt;
  if (const std::optional<uint64_t> count = search::count_values(distribution)) {
    return Bounds{number(search::value_at(distribution, 0)), number(search::value_at(distribution, *count - 1))};
  }
  return Bounds{std::get<search::Range>(distribution).a, std::get<search::Range>(distribution).b};
}

bool is_logarithmic(const search::Distribution& distribution) {
  const std::optional<Bounds> bounds = bounds_of(distribution);
  if (bounds && bounds->low <= 0) return false;  // Also a log range that rounds down to 0.
  if (const auto* range = std::get_if<search::Range>(&distribution)) {
    return range->shape == Shape::kLogUniform || range->shape == Shape::kLogNormal;
  }
  return std::holds_alternative<search::Choice>(distribution) && bounds && bounds->high >= 100 * bounds->low;
}

std::vector<Dimension> dimensions_of(const search::Space& space, std::span<const search::Trial> trials) {
  std::map<std::string, std::vector<search::Value>> values_by_name;
  for (const search::Trial& trial : trials) {
    for (const auto& [name, value] : trial.params) values_by_name[name].push_back(value);
  }
  std::vector<Dimension> dimensions;
  for (auto& [name, values] : values_by_name) {
    const search::Parameter* parameter = find_parameter(space, name);
    Dimension dimension{.name = name,
                        .distribution = parameter == nullptr ? nullptr : &parameter->distribution,
                        .values = std::move(values)};
    index_values(dimension, trials);
    dimension.is_numeric = std::ranges::all_of(dimension.values, is_finite_number);
    dimension.is_logarithmic = dimension.is_numeric && search::to_number(dimension.values.front()) > 0 &&
                               dimension.distribution != nullptr && is_logarithmic(*dimension.distribution);
    dimensions.push_back(std::move(dimension));
  }
  return dimensions;
}

}  // namespace hfta::tuner
