#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "tuner/base/suggest.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/conditions.h"
#include "tuner/sweep/read_settings.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

using Given = std::map<std::string, const Node*>;

// Finds each value's parameter. A mapping under the name of a group holds values for its members.
void collect(const Node& map, const std::string& prefix, const std::vector<std::string>& names, Given& given) {
  for (const Node& node : map.children) {
    const std::string name = prefix + node.key;
    const auto is_member = [&](const std::string& other) { return other.starts_with(name + "."); };
    if (std::ranges::find(names, name) != names.end()) {
      if (const auto [first, is_new] = given.emplace(name, &node); !is_new) {
        fail(node, fmt::format("\"{}\" is repeated: it is also at {}.", name, first->second->place),
             "Keep one of the two.");
      }
    } else if (node.is_map() && std::ranges::any_of(names, is_member)) {
      collect(node, name + ".", names, given);
    } else {
      fail(node, fmt::format("try_first sets \"{}\", which is not under `parameters`.", name),
           fmt::format("{}Add it there with the value for the other trials, or remove it here.",
                       did_you_mean(name, names)));
    }
  }
}

// Whether every draw from the distribution meets the condition.
bool always_holds(const search::Condition& condition, const search::Distribution& distribution) {
  double chance = 0;
  for (const search::Value& value : condition.values) {
    if (const auto span = search::quantiles_of(distribution, value)) chance += span->high - span->low;
  }
  return condition.negated ? chance == 0 : chance > 1 - 1e-12;
}

search::Params read_configuration(const Node& map, const Sweep& sweep, Remarks& remarks) {
  if (!map.is_map() || map.children.empty()) {
    fail(map, fmt::format("each item of try_first must set parameters, but this is {}.", describe(map)),
         "Write it like `try_first: [{lr: 0.01, width: 64}]`.");
  }
  std::vector<std::string> names = item_names(sweep.search.space);
  Given given;
  collect(map, "", names, given);

  search::Params params;
  search::Params certain;  // What is given, and the constants.
  for (const search::Parameter& parameter : sweep.search.space) {
    const auto found = given.find(parameter.name);
    if (found == given.end()) {
      if (parameter.is_active(certain) && search::count_values(parameter.distribution) == 1) {
        certain[parameter.name] = search::value_at(parameter.distribution, 0);
      }
      continue;
    }
    const Node& node = *found->second;
    // A parameter that is left to be drawn is no obstacle if every value of it would do.
    for (const search::Condition& condition : parameter.conditions) {
      const search::Parameter& tested = *find_parameter(sweep.search.space, condition.name);
      const auto known = certain.find(condition.name);
      if (known != certain.end() ? condition.accepts(known->second)
                                 : tested.is_active(certain) && always_holds(condition, tested.distribution)) {
        continue;
      }
      fail(node, fmt::format("{} applies only when {}.", parameter.name, describe(parameter.conditions)),
           fmt::format("Set {} to suit it in this item of try_first, or remove {}.", condition.name, parameter.name));
    }
    const search::Value value = read_value(node, parameter.name, find_spec(sweep, parameter.name));
    if (!search::quantiles_of(parameter.distribution, value)) {
      remarks.notice(node, fmt::format("{} = {} is outside the values under `parameters`, and is tried all the same.",
                                       parameter.name, search::to_text(value)));
    }
    params[parameter.name] = certain[parameter.name] = value;
  }
  return params;
}

}  // namespace

std::vector<search::Params> read_try_first(const Node& node, const Sweep& sweep, Remarks& remarks) {
  constexpr size_t kMostItems = 10'000;  // Search compares each with all the others.
  if (node.children.size() > kMostItems) {
    fail(node, fmt::format("try_first has more than {} items.", kMostItems), "Split them over several sweeps.");
  }
  std::vector<search::Params> configurations;
  for (const Node& item : node.is_list() ? std::span(node.children) : std::span(&node, 1)) {
    configurations.push_back(read_configuration(item, sweep, remarks));
  }
  return configurations;
}

}  // namespace hfta::tuner
