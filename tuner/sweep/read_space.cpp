#include "tuner/sweep/read_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

#include "search/grid.h"
#include "tuner/base/suggest.h"
#include "tuner/sweep/conditions.h"
#include "tuner/sweep/keys.h"
#include "tuner/sweep/read_distribution.h"

namespace hfta::tuner {
namespace {

constexpr size_t kMostParameters = 2000;

// A `when`, and the group whose members it can name without their prefix.
struct When {
  const Node* node = nullptr;
  std::string prefix;
};

struct Entry {
  const Node* node = nullptr;
  std::vector<When> whens;                    // Its own and its groups'.
  std::vector<search::Condition> conditions;  // As written and implied, for messages.
};

class SpaceReader {
 public:
  SpaceReader(Sweep& sweep, Remarks& remarks) : sweep_(sweep), remarks_(remarks), typed_(sweep.data.has_value()) {}

  void read(const Node& parameters) {
    collect(parameters, "", {});
    std::vector<search::Parameter> all;
    all.reserve(names_.size());
    for (const std::string& name : names_) all.push_back(read_parameter(name, entries_.at(name)));
    sweep_.search.space = search::in_dependency_order(std::move(all));
    check_no_cycle();
    check_all_used(parameters);
  }

 private:
  [[nodiscard]] bool is_own(const std::string& name) const {
    return sweep_.own_model && is_own_parameter(*sweep_.own_model, name);
  }

  void collect(const Node& group, const std::string& prefix, const std::vector<When>& inherited) {
    if (!group.is_map()) {
      fail(group, fmt::format("parameters must be a mapping, but is {}.", describe(group)),
           "Below it, indent one `name: values` entry for each parameter, without a dash.");
    }
    for (const Node& node : group.children) {
      std::vector<When> whens = inherited;
      if (const Node* when = node.get("when")) whens.push_back({when, prefix});
      if (const Node* members = node.find("parameters")) {
        check_keys(node, "the group " + prefix + node.key, {"parameters", "when"});
        collect(*members, prefix + node.key + ".", whens);
      } else {
        declare(prefix + node.key, {.node = &node, .whens = std::move(whens)});
      }
    }
  }

  void declare(const std::string& name, const Entry& entry) {
    const Node& node = *entry.node;
    if (node.key.empty()) fail(node, "a parameter has no name.", "Give it one.");
    if (names_.size() == kMostParameters) {
      fail(node, fmt::format("there are more than {} parameters.", kMostParameters), "Search over fewer.");
    }
    const ParameterSpec* spec = find_spec(sweep_, name);
    if (typed_ && spec == nullptr && !is_own(name)) refuse_unknown_parameter(node, name);
    const bool in_catalog = spec != nullptr && spec == find_spec(name);
    const std::string& first = in_catalog ? declared_as_.try_emplace(spec, name).first->second : name;
    if (const auto found = entries_.find(first); found != entries_.end()) {
      fail(node, fmt::format("the parameter \"{}\" is repeated: it is also at {}.", name, found->second.node->place),
           "Keep one of the two.");
    }
    if (spec != nullptr && spec->name == "epochs") {
      if (sweep_.search.method == search::Method::kHyperband) {
        fail(node, "Hyperband decides how long each trial trains, so epochs cannot be a parameter.",
             "Remove it, and set `hyperband: {max_epochs: N}`.");
      }
      sweep_.search.epochs_parameter = name;
    }
    if (in_catalog && spec->name == "seed") {
      sweep_.search.implied[name] = static_cast<int64_t>(sweep_.search.seed);
    } else if (in_catalog && sweep_.defaults.contains(spec->name)) {
      sweep_.search.implied[name] = sweep_.defaults.at(spec->name);
    }
    entries_.emplace(name, entry);
    names_.push_back(name);
    sweep_.places["parameters." + name] = node.place;
  }

  // The parameter that a condition names: a member of the same group, a full name, or one from the catalog.
  [[nodiscard]] std::string resolve(const Node& entry, const std::string& prefix) const {
    if (entries_.contains(prefix + entry.key)) return prefix + entry.key;
    if (entries_.contains(entry.key) || (typed_ && find_spec(entry.key) != nullptr && !is_own(entry.key)))
      return entry.key;
    fail(entry, fmt::format("`when` names \"{}\", which is not a parameter.", entry.key),
         fmt::format("{}The parameters are: {}.", did_you_mean(entry.key, names_), list_names(names_)));
  }

  // A condition on `depth` fails in a trial that has no depth, so it is left out where such a model needs the
  // parameter.
  [[nodiscard]] std::vector<search::Condition> own_conditions(const ParameterSpec& spec) const {
    std::vector<search::Condition> conditions = spec.conditions;
    const auto model = declared_as_.find(find_spec("model"));
    if (!spec.belongs_to_models() || model == declared_as_.end()) return conditions;
    Remarks said_elsewhere;
    const search::Distribution models =
        read_distribution({*entries_.at(model->second).node, model->second, model->first}, said_elsewhere);
    const auto has_it_without_depth = [&](const search::Value& name) {
      return spec.conditions.front().accepts(name) && !find_spec("depth")->conditions.front().accepts(name);
    };
    if (std::ranges::any_of(std::get<search::Choice>(models).values, has_it_without_depth)) {
      std::erase_if(conditions, [](const search::Condition& condition) { return condition.name == "depth"; });
    }
    return conditions;
  }

  search::Parameter read_parameter(const std::string& name, Entry& entry) {
    const ParameterSpec* spec = find_spec(sweep_, name);
    const bool in_grid = sweep_.search.method == search::Method::kGrid;
    search::Parameter parameter{name, read_distribution({*entry.node, name, spec, in_grid, is_own(name)}, remarks_)};
    if (spec != nullptr) entry.conditions = own_conditions(*spec);
    for (const auto& [when, prefix] : entry.whens) {
      if (!when->is_map()) {
        fail(*when, fmt::format("`when` must be a mapping, but is {}.", describe(*when)),
             "Write it like {optimizer: sgd}.");
      }
      for (const Node& test : when->children) {
        const std::string tested = resolve(test, prefix);
        entry.conditions.push_back(read_condition(test, tested, find_spec(sweep_, tested)));
      }
    }
    for (search::Condition condition : entry.conditions) {
      const bool tests_own = is_own(condition.name) && entries_.contains(condition.name);
      if (typed_ && !tests_own && find_layer_spec(sweep_.layers, condition.name) == nullptr) {
        const ParameterSpec* tested = find_spec(condition.name);
        const auto declared = declared_as_.find(tested);
        if (declared == declared_as_.end()) {
          check_default_meets(condition, *tested, name);
          continue;
        }
        condition.name = declared->second;
      }
      parameter.conditions.push_back(std::move(condition));
    }
    parameter.conditions = simplify(parameter.conditions);
    return parameter;
  }

  void check_default_meets(const search::Condition& condition, const ParameterSpec& tested,
                           const std::string& name) const {
    const auto stored = sweep_.defaults.find(tested.name);
    const search::Value& value = stored != sweep_.defaults.end() ? stored->second : tested.fallback;
    if (condition.accepts(value)) return;
    refuse_unused(name, fmt::format("By default, {} is {}. ", tested.name, search::to_text(value)));
  }

  [[noreturn]] void refuse_unused(const std::string& name, std::string_view hint) const {
    const Entry& entry = entries_.at(name);
    fail(*entry.node, fmt::format("no trial uses {}: it applies only when {}.", name, describe(entry.conditions)),
         fmt::format("{}Remove {}, or add values that use it.", hint, name));
  }

  void check_no_cycle() const {
    std::set<std::string> ordered;
    for (const search::Parameter& parameter : sweep_.search.space) ordered.insert(parameter.name);
    for (const std::string& name : names_) {
      if (ordered.contains(name)) continue;
      fail(*entries_.at(name).node, fmt::format("the conditions of {} go round in a circle.", name),
           "Remove a `when`, so that no parameter depends on itself.");
    }
  }

  void check_all_used(const Node& parameters) const {
    try {
      const search::Grid grid(sweep_.search.space);
      for (size_t i = 0; i < sweep_.search.space.size(); ++i) {
        if (!grid.is_ever_active(i)) refuse_unused(sweep_.search.space[i].name, "");
      }
    } catch (const std::length_error& error) {
      fail(parameters, fmt::format("{}.", error.what()), "Let each `when` name fewer parameters.");
    }
  }

  Sweep& sweep_;
  Remarks& remarks_;
  bool typed_;
  std::vector<std::string> names_;  // In the file's order.
  std::map<std::string, Entry> entries_;
  std::map<const ParameterSpec*, std::string> declared_as_;
};

}  // namespace

void read_space(const Node& parameters, Sweep& sweep, Remarks& remarks) {
  SpaceReader(sweep, remarks).read(parameters);
}

}  // namespace hfta::tuner
