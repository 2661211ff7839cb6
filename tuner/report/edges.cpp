#include "tuner/report/analysis.h"

#include <fmt/format.h>

#include <cmath>

#include "tuner/base/text_table.h"
#include "tuner/report/dimensions.h"
#include "tuner/sweep/catalog.h"

namespace hfta::tuner {
namespace {

constexpr double kEdgeShare = 0.05;

enum class Edge { kNone, kLow, kHigh };

Edge find_edge(const search::Distribution& distribution, const Bounds& bounds, double value) {
  if (value < bounds.low || value > bounds.high) return Edge::kNone;  // `try_first` has been there.
  if (search::count_values(distribution).value_or(3) < 3) return Edge::kNone;
  const auto scaled = [&](double x) { return is_logarithmic(distribution) ? std::log(x) : x; };
  const double position = (scaled(value) - scaled(bounds.low)) / (scaled(bounds.high) - scaled(bounds.low));
  const double margin = std::holds_alternative<search::Choice>(distribution) ? 0 : kEdgeShare;
  return position <= margin ? Edge::kLow : position >= 1 - margin ? Edge::kHigh : Edge::kNone;
}

// Of a parameter with no type, such as an argument of the user's model, 0 is taken to be the least value.
bool can_pass(const ParameterSpec* spec, const Bounds& bounds, Edge edge) {
  if (spec != nullptr && spec->name == "seed") return false;  // Its order means nothing.
  const Limits limits = spec != nullptr ? spec->limits : Limits();
  return edge == Edge::kLow ? bounds.low > limits.min && bounds.low != 0 : bounds.high < limits.max;
}

}  // namespace

std::vector<std::string> edge_warnings(const Sweep& sweep, const search::Params& winner) {
  std::vector<std::string> warnings;
  for (const auto& [name, distribution, conditions] : sweep.search.space) {
    const std::optional<Bounds> bounds = bounds_of(distribution);
    const std::optional<double> value = winner.contains(name) ? search::to_number(winner.at(name)) : std::nullopt;
    if (!bounds || !value) continue;
    const Edge edge = find_edge(distribution, *bounds, *value);
    if (edge == Edge::kNone || !can_pass(find_spec(sweep, name), *bounds, edge)) continue;
    warnings.push_back(fmt::format("{} = {} is at the {} end of its range, {} to {}. A {} value may do better.", name,
                                   parameter_text(winner.at(name)), edge == Edge::kLow ? "low" : "high",
                                   parameter_text(bounds->low), parameter_text(bounds->high),
                                   edge == Edge::kLow ? "lower" : "higher"));
  }
  return warnings;
}

}  // namespace hfta::tuner
