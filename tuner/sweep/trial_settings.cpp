#include "tuner/sweep/trial_settings.h"

#include <type_traits>

#include "tuner/sweep/catalog.h"

namespace hfta::tuner {
namespace {

// `chosen` holds the trial's model, optimizer and schedule, as far as they are known yet.
const search::Value& default_of(const ParameterSpec& spec, const Sweep& sweep, const std::vector<std::string>& chosen) {
  for (const std::string& word : chosen) {
    if (const auto found = sweep.defaults.find(word + "." + spec.name); found != sweep.defaults.end())
      return found->second;
  }
  const auto found = sweep.defaults.find(spec.name);
  return found != sweep.defaults.end() ? found->second : spec.fallback;
}

}  // namespace

TrialSettings trial_settings(const Sweep& sweep, const search::Params& params) {
  std::map<const ParameterSpec*, const search::Value*> given;
  for (const auto& [name, value] : params) {
    if (!is_suggested(sweep, name)) given[find_spec(sweep, name)] = &value;
  }

  TrialSettings settings{.seed = sweep.search.seed};
  std::vector<std::string> chosen;
  for (const ParameterSpec& spec : catalog()) {
    const auto found = given.find(&spec);
    const search::Value& value = found != given.end() ? *found->second : default_of(spec, sweep, chosen);
    if (std::holds_alternative<std::monostate>(value)) continue;
    const auto assign = [&]<typename Type>(Type TrialSettings::* field) {
      if constexpr (std::is_same_v<Type, double>) {
        settings.*field = search::to_number(value).value();
      } else if constexpr (std::is_same_v<Type, uint64_t>) {
        settings.*field = std::get<int64_t>(value);
      } else {
        settings.*field = std::get<Type>(value);
      }
    };
    std::visit(assign, spec.field);
    if (const auto* word = std::get_if<std::string>(&value)) chosen.push_back(*word);
  }
  if (!given.contains(find_spec("generator_lr"))) settings.generator_lr = settings.lr;
  if (!given.contains(find_spec("generator_beta1"))) settings.generator_beta1 = settings.beta1;
  if (settings.model == "layers") settings.layers = with_values(sweep.layers, params);
  settings.epochs = search::max_epochs(sweep.search, params);
  return settings;
}

search::Params model_sizes(const TrialSettings& trial) {
  search::Params sizes;
  for (const ParameterSpec& spec : catalog()) {
    if (!spec.belongs_to_models() || !spec.conditions.front().accepts(trial.model)) continue;
    if (spec.name.starts_with("generator_")) continue;
    const auto copy = [&]<typename Type>(Type TrialSettings::* field) {
      if constexpr (!std::is_same_v<Type, uint64_t>) sizes[spec.name] = trial.*field;
    };
    std::visit(copy, spec.field);
  }
  return sizes;
}

}  // namespace hfta::tuner
