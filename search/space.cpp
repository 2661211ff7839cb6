#include "search/space.h"

#include <algorithm>
#include <map>

#include "search/random.h"

namespace hfta::search {

bool Condition::accepts(const Value& value) const {
  return std::ranges::any_of(values, [&](const Value& listed) { return same_value(listed, value); }) != negated;
}

bool Parameter::is_active(const Params& params) const {
  return std::ranges::all_of(conditions, [&](const Condition& condition) {
    const auto found = params.find(condition.name);
    return found != params.end() && condition.accepts(found->second);
  });
}

const Parameter* find_parameter(const Space& space, const std::string& name) {
  const auto found = std::ranges::find(space, name, &Parameter::name);
  return found == space.end() ? nullptr : &*found;
}

Space in_dependency_order(std::vector<Parameter> parameters) {
  std::ranges::sort(parameters, std::greater(), &Parameter::name);  // Backwards, since `ready` is a stack.
  std::map<std::string, std::vector<size_t>> dependents;
  std::vector<size_t> unmet;
  std::vector<size_t> ready;
  for (size_t i = 0; i < parameters.size(); ++i) {
    unmet.push_back(parameters[i].conditions.size());
    if (unmet[i] == 0) ready.push_back(i);
    for (const Condition& condition : parameters[i].conditions) dependents[condition.name].push_back(i);
  }
  Space space;
  while (!ready.empty()) {
    space.push_back(std::move(parameters[ready.back()]));
    ready.pop_back();
    for (const size_t dependent : dependents[space.back().name]) {
      if (--unmet[dependent] == 0) ready.push_back(dependent);
    }
  }
  return space;
}

Params draw(const Space& space, uint64_t key, Params given) {
  for (const Parameter& parameter : space) {
    if (given.contains(parameter.name) || !parameter.is_active(given)) continue;
    given.emplace(parameter.name, quantile(parameter.distribution, to_unit(derive(key, parameter.name))));
  }
  return given;
}

bool contains(const Space& space, const Params& params) {
  size_t active = 0;
  for (const Parameter& parameter : space) {
    if (!parameter.is_active(params)) continue;
    const auto found = params.find(parameter.name);
    if (found == params.end() || !quantiles_of(parameter.distribution, found->second)) return false;
    ++active;
  }
  return active == params.size();
}

}  // namespace hfta::search
