#include "tuner/sweep/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "search/grid.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/read_settings.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {
namespace {

using Kind = Change::Kind;
using Fields = std::map<std::string, std::string>;

// Any other setting is a conflict.
const std::map<std::string, Kind> kAllowed = {
    {"time_limit", Kind::kHarmless},       {"on_failure", Kind::kHarmless},
    {"checkpoints.keep", Kind::kHarmless}, {"checkpoints.interval", Kind::kHarmless},
    {"run_cap", Kind::kExtension},         {"metric.target", Kind::kExtension},
    {"round_size", Kind::kExtension},      {"try_first", Kind::kExtension},
    {"hang_timeout", Kind::kHarmless},     {"ensemble.size", Kind::kExtension},
    {"ensemble.refit", Kind::kExtension},
};

// A parameter as a person would write it, without the conditions that seldom change.
std::string parameter_text(Node node, bool with_conditions) {
  if (!with_conditions) std::erase_if(node.children, [](const Node& entry) { return entry.key == "when"; });
  if (node.children.size() > 1) return to_json(node);
  const Node& values = node.children.front();
  return to_json(values.children.size() == 1 ? values.children.front() : values);
}

Fields settings_of(const Node& root) {
  Fields fields;
  for (const Node& entry : root.children) {
    if (entry.key == "name" || entry.key == "defaults" || entry.key == "parameters") continue;
    if (entry.key == "own_model") {  // Its code is compared by what it does, which takes the data.
      fields["the model's own metrics"] = to_json(*entry.find("metrics"));
      for (const char* part : {"optimizer", "loader", "search"}) {
        if (entry.find(std::string("has_") + part) != nullptr) fields[std::string("the ") + part] = "your own";
      }
    } else if (entry.is_map()) {
      for (const Node& inner : entry.children) fields[entry.key + "." + inner.key] = to_json(inner);
    } else {
      fields[entry.key] = to_json(entry);
    }
  }
  // Files may move: the data's fingerprint says whether they hold the same.
  fields.erase("data.path");
  for (const auto& [key, file] : kOtherFiles) fields.erase(std::string("data.") + key);
  return fields;
}

// Whether `wide` can give every value that `narrow` can.
bool covers(const search::Distribution& wide, const search::Distribution& narrow) {
  if (const auto count = search::count_values(narrow)) {
    std::set<std::string> listed;  // So that two long lists are not compared pair by pair.
    if (const auto* choice = std::get_if<search::Choice>(&wide)) {
      for (const search::Value& value : choice->values) listed.insert(search::identity(value));
    }
    // Where neither is a list, values are evenly spaced, so the first few and the last decide.
    const uint64_t checked =
        !listed.empty() || std::holds_alternative<search::Choice>(narrow) ? *count : std::min<uint64_t>(*count, 1000);
    const auto has = [&](uint64_t i) {
      const search::Value value = search::value_at(narrow, i);
      return listed.contains(search::identity(value)) || search::quantiles_of(wide, value).has_value();
    };
    for (uint64_t i = 0; i < checked; ++i) {
      if (!has(i)) return false;
    }
    return has(*count - 1) && search::count_values(wide).value_or(*count) >= *count;
  }
  const auto* outer = std::get_if<search::Range>(&wide);
  const auto& inner = std::get<search::Range>(narrow);
  if (outer == nullptr || outer->shape != inner.shape || outer->q != inner.q) return false;
  const bool has_bounds =
      inner.shape == search::Range::Shape::kUniform || inner.shape == search::Range::Shape::kLogUniform;
  return has_bounds ? outer->a <= inner.a && outer->b >= inner.b : *outer == inner;
}

// The value that all stored trials had for a parameter that they left to its default. Empty if it may differ among
// them.
std::optional<search::Value> stored_default(const Sweep& stored, const Sweep& wanted, const std::string& name) {
  const auto implied = wanted.search.implied.find(name);
  if (implied == wanted.search.implied.end()) return std::nullopt;
  const std::string& plain = find_spec(name)->name;
  if (stored.defaults.contains(plain) && stored.defaults.at(plain) != implied->second) return std::nullopt;
  std::vector<search::Value> used;
  for (const search::Parameter& parameter : stored.search.space) {
    const auto* choice = std::get_if<search::Choice>(&parameter.distribution);
    if (choice != nullptr) used.insert(used.end(), choice->values.begin(), choice->values.end());
  }
  for (const search::Params& params : stored.search.try_first) {
    for (const auto& entry : params) used.push_back(entry.second);
  }
  for (const auto& entry : stored.defaults) used.push_back(entry.second);
  const auto has_own_default = [&](const search::Value& word) {
    return stored.defaults.contains(search::to_text(word) + "." + plain);
  };
  return std::ranges::any_of(used, has_own_default) ? std::nullopt : std::optional(implied->second);
}

// Leaves out conditions on parameters that only one sweep lists, since that parameter's own change is reported.
std::vector<search::Condition> shared_conditions(const search::Parameter& parameter, const Sweep& stored,
                                                 const Sweep& wanted) {
  std::vector<search::Condition> conditions = parameter.conditions;
  std::erase_if(conditions, [&](const search::Condition& condition) {
    if (find_parameter(stored.search.space, condition.name) != nullptr)
      return find_parameter(wanted.search.space, condition.name) == nullptr;
    const auto value = stored_default(stored, wanted, condition.name);
    return value && condition.accepts(*value);
  });
  // Models and schedules that no stored trial can have make no difference, and a sweep may be older than they are.
  for (search::Condition& condition : conditions) {
    const search::Parameter* tested = find_parameter(stored.search.space, condition.name);
    if (!condition.negated && tested != nullptr && find_spec(stored, condition.name) == find_spec("schedule")) {
      std::erase_if(condition.values,
                    [&](const search::Value& one) { return !search::quantiles_of(tested->distribution, one); });
    }
    if (condition.negated || find_spec(stored, condition.name) != find_spec("model")) continue;
    const std::vector<std::string> models = models_of(stored);
    std::erase_if(condition.values,
                  [&](const search::Value& model) { return std::ranges::count(models, search::to_text(model)) == 0; });
  }
  return conditions;
}

// The new parameters that only new values make active, such as the momentum of an optimizer that was just added.
std::set<std::string> unused_by_stored_trials(const Sweep& stored, const Sweep& wanted) {
  std::vector<search::Parameter> both = stored.search.space;
  for (const search::Parameter& parameter : wanted.search.space) {
    if (find_parameter(stored.search.space, parameter.name) != nullptr) continue;
    both.push_back(parameter);
    if (const auto value = stored_default(stored, wanted, parameter.name))
      both.back().distribution = search::Choice{{*value}};
  }
  const search::Space space = search::in_dependency_order(std::move(both));
  const search::Grid grid(space);
  std::set<std::string> names;
  for (size_t i = 0; i < space.size(); ++i) {
    if (!grid.is_ever_active(i)) names.insert(space[i].name);
  }
  return names;
}

void compare_settings(const Fields& before, const Fields& after, Changes& changes) {
  Fields all = before;
  all.insert(after.begin(), after.end());
  for (const auto& entry : all) {
    const std::string& field = entry.first;
    const auto text = [&](const Fields& fields) { return fields.contains(field) ? fields.at(field) : "not set"; };
    if (text(before) == text(after)) continue;
    const Kind otherwise = field.starts_with("slurm.") ? Kind::kHarmless : Kind::kConflict;
    changes.fields.push_back({kAllowed.contains(field) ? kAllowed.at(field) : otherwise, field,
                              fmt::format("{}: {} -> {}", field, text(before), text(after))});
  }
}

void compare_parameters(const Sweep& stored, const Sweep& wanted, const Node& before, const Node& after,
                        Changes& changes) {
  std::set<std::string> names;
  for (const Node& entry : before.children) names.insert(entry.key);
  for (const Node& entry : after.children) names.insert(entry.key);
  const std::set<std::string> unused = unused_by_stored_trials(stored, wanted);
  for (const std::string& name : names) {
    const search::Parameter* was = find_parameter(stored.search.space, name);
    const search::Parameter* is = find_parameter(wanted.search.space, name);
    const bool in_both = was != nullptr && is != nullptr;
    const bool other_conditions =
        in_both && shared_conditions(*was, stored, wanted) != shared_conditions(*is, stored, wanted);
    if (in_both && !other_conditions && was->distribution == is->distribution) continue;
    Kind kind = Kind::kConflict;
    if (in_both ? !other_conditions && covers(is->distribution, was->distribution) : unused.contains(name)) {
      kind = Kind::kExtension;
    } else if (const auto value = was == nullptr ? stored_default(stored, wanted, name) : std::nullopt;
               value && is != nullptr && search::quantiles_of(is->distribution, *value)) {
      kind = search::count_values(is->distribution) == 1 ? Kind::kHarmless : Kind::kExtension;
    }
    const auto text = [&](const Node& parameters) {
      return parameters.find(name) != nullptr ? parameter_text(*parameters.find(name), other_conditions) : "not set";
    };
    changes.fields.push_back(
        {kind, "parameters." + name, fmt::format("parameters.{}: {} -> {}", name, text(before), text(after))});
  }
}

}  // namespace

bool Changes::has(Kind kind) const { return std::ranges::find(fields, kind, &Change::kind) != fields.end(); }

Changes compare(const Sweep& stored, const Sweep& wanted) {
  Changes changes{.extended = wanted};
  changes.extended.name = stored.name;
  changes.extended.defaults = stored.defaults;
  changes.extended.search.epochs = stored.search.epochs;
  int64_t& keep = changes.extended.checkpoints.keep;
  if (!wanted.overrides_keep) keep = std::max(keep, stored.checkpoints.keep);
  if (auto& early = changes.extended.search.early_terminate;
      early && stored.search.early_terminate && !wanted.gives_strict) {
    early->strict = stored.search.early_terminate->strict;
  }
  const Node before = resolved_settings(stored);
  const Node after = resolved_settings(changes.extended);
  compare_settings(settings_of(before), settings_of(after), changes);
  compare_parameters(stored, wanted, *before.find("parameters"), *after.find("parameters"), changes);
  for (Change& change : changes.fields) {  // A client's own search may always go on.
    const bool is_size = change.field == "run_cap" || change.field == "round_size";
    if (is_size && wanted.own_model && wanted.own_model->has_search) change.kind = Kind::kHarmless;
  }
  return changes;
}

}  // namespace hfta::tuner
