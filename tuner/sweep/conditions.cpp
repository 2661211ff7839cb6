#include "tuner/sweep/conditions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

namespace hfta::tuner {

using search::Condition;

Condition read_condition(const Node& entry, const std::string& name, const ParameterSpec* spec) {
  Condition condition{.name = name, .negated = entry.is_map()};
  const Node* values = &entry;
  if (condition.negated) {
    check_keys(entry, "the condition on " + name, {"not"});
    values = entry.find("not");
  }
  if (values == nullptr || (values->is_list() && values->children.empty())) {
    fail(entry, fmt::format("the condition on {} has no values.", name), "Write a value, a list, or {not: value}.");
  }
  constexpr size_t kMostListed = 1'000;  // Each is looked for among all the parameter's values.
  if (values->children.size() > kMostListed) {
    fail(entry, fmt::format("the condition on {} has more than {} values.", name, kMostListed),
         "List the others under `not`, or split the sweep.");
  }
  for (const Node& item : values->is_list() ? std::span(values->children) : std::span(values, 1)) {
    condition.values.push_back(read_value(item, name, spec));
  }
  return condition;
}

std::vector<Condition> simplify(const std::vector<Condition>& conditions) {
  std::map<std::string, Condition> by_name;
  for (const Condition& condition : conditions) {
    Condition& both =
        by_name.try_emplace(condition.name, Condition{.name = condition.name, .negated = true}).first->second;
    const Condition earlier = both;
    both.values.insert(both.values.end(), condition.values.begin(), condition.values.end());
    both.negated = earlier.negated && condition.negated;
    if (!both.negated) {
      std::erase_if(both.values, [&](const search::Value& v) { return !earlier.accepts(v) || !condition.accepts(v); });
    }
  }
  std::vector<Condition> result;
  for (auto& [name, condition] : by_name) {
    std::sort(condition.values.begin(), condition.values.end());
    condition.values.erase(std::ranges::unique(condition.values).begin(), condition.values.end());
    result.push_back(std::move(condition));
  }
  return result;
}

std::string describe(const std::vector<Condition>& conditions) {
  std::vector<std::string> clauses;
  for (const Condition& condition : conditions) {
    std::vector<std::string> values;
    values.reserve(condition.values.size());
    for (const search::Value& value : condition.values) values.push_back(search::to_text(value));
    clauses.push_back(
        fmt::format("{} is {}{}", condition.name, condition.negated ? "not " : "", fmt::join(values, " or ")));
  }
  return fmt::to_string(fmt::join(clauses, " and "));
}

}  // namespace hfta::tuner
