#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "search/space.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/sweep/yaml/scalars.h"

// The parameters of a sweep that has data. To add one, give TrialSettings a field and the catalog an entry.
namespace hfta::tuner {

struct ParameterSpec {
  using Field = std::variant<std::string TrialSettings::*, int64_t TrialSettings::*, uint64_t TrialSettings::*,
                             double TrialSettings::*, bool TrialSettings::*>;

  std::string name;
  Field field;                                       // Its type is the parameter's type.
  search::Value fallback;                            // The default. Null if that is another setting's value.
  std::map<std::string, search::Value> fallback_by;  // Defaults under a particular model, optimizer or schedule.
  Limits limits;                                     // For a number.
  std::vector<std::string> words;                    // For text.
  search::Value none;                                // What `none` and null mean, if anything.
  std::vector<search::Condition> conditions;         // When a trial uses it.
  std::optional<TaskKind> task;                      // The only task that uses it, if there is one.
  std::vector<std::string> other_names;              // What other tools call it, for suggestions.

  [[nodiscard]] bool is_real() const { return std::holds_alternative<double TrialSettings::*>(field); }
  [[nodiscard]] bool is_integer() const;
  // Whether only some models have it. Its first condition then names them.
  [[nodiscard]] bool belongs_to_models() const { return !conditions.empty() && conditions.front().name == "model"; }
};

// Each parameter comes after those that its conditions and defaults depend on.
[[nodiscard]] const std::vector<ParameterSpec>& catalog();

// The entry for a parameter's name, or null. Groups do not count: `model.width` is `width`, and `model.name` is
// `model`.
[[nodiscard]] const ParameterSpec* find_spec(std::string_view name);
// The same in one sweep, whose layers or model may have parameters of their own. Null for one that has no type, as all
// have in a sweep with no data.
[[nodiscard]] const ParameterSpec* find_spec(const Sweep& sweep, const std::string& name);

// Today's defaults, under keys like "lr" and, where the choice of another parameter changes them, "adadelta.lr".
[[nodiscard]] search::Params catalog_defaults();

// One value of a parameter, in the parameter's type. With no spec, it is typed as Weights & Biases would.
[[nodiscard]] search::Value read_value(const Node& node, const std::string& name, const ParameterSpec* spec);

// "lr" for "optimizer.lr".
[[nodiscard]] inline std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace hfta::tuner
