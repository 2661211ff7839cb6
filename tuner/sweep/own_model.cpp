#include "tuner/sweep/own_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tuner/base/suggest.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/keys.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

const std::vector<std::string> kTypeWords = {"any", "real", "integer"};
const std::map<std::string, bool OwnModel::*> kClientParts = {{"has_step", &OwnModel::has_step},
                                                              {"has_optimizer", &OwnModel::has_optimizer},
                                                              {"has_loader", &OwnModel::has_loader},
                                                              {"has_search", &OwnModel::has_search}};
// Models often have parameters of these names, so they go to any model that can take them.
const std::set<std::string> kModelsFirst = {"accumulate", "ema",      "decay_biases",
                                            "interval",   "lr_floor", "plateau_epochs"};
// The tuner's parameters that stay beside an optimizer of the user's.
const std::set<std::string> kOutsideOptimizer = {"clip_norm", "accumulate", "ema",    "label_smoothing",
                                                 "precision", "batch_size", "epochs", "seed"};

bool is_in_training_group(const std::string& name) {
  return name.starts_with("optimizer.") || name.starts_with("schedule.");
}

std::string with_underscores(std::string parameter) {
  std::ranges::replace(parameter, '.', '_');
  return parameter;
}

std::string first_name(const std::string& parameter) { return parameter.substr(0, parameter.find('.')); }

// The argument that a parameter goes to: `model.width` to `width`, unless the model takes `model_width` or a dict
// `model`, or another parameter also ends in `width`.
std::string argument_name(const Sweep& sweep, const std::string& parameter) {
  const OwnModel& model = *sweep.own_model;
  std::string last(last_part(parameter));
  if (last == parameter) return last;
  const bool has_namesake = std::ranges::any_of(sweep.search.space, [&](const search::Parameter& other) {
    return other.name != parameter && last_part(other.name) == last && is_own_parameter(model, other.name);
  });
  if (!has_namesake && model.arguments.contains(last)) return last;
  if (model.arguments.contains(with_underscores(parameter))) return with_underscores(parameter);
  return model.arguments.contains(first_name(parameter)) || (has_namesake && model.takes_any) ? parameter : last;
}

// Trials must be ranked on one loss. Validation leaves the loss's arguments at their defaults, if they have any.
void check_loss_is_one(const Sweep& sweep, const search::Parameter& parameter, const std::string& place) {
  const OwnModel& model = *sweep.own_model;
  const std::string argument = first_name(argument_name(sweep, parameter.name));
  if (is_in_training_group(parameter.name) || search::count_values(parameter.distribution) == 1) return;
  const std::string cause = fmt::format("{} varies, so trials would be ranked on different losses.", parameter.name);
  if (std::ranges::count(model.needed_by_loss, argument) > 0) {
    fail(place, cause,
         fmt::format("In {}, give \"{}\" a default: every trial is then validated with that, and trains with its own.",
                     model.place_of_loss, argument));
  }
  if (sweep.metric.name == "train_loss" && std::ranges::count(model.of_loss, argument) > 0) {
    fail(place, cause,
         fmt::format("It goes to {}. Rank by val_loss or a metric, not by train_loss.", model.place_of_loss));
  }
}

bool names_code(const Node& node) { return node.is_scalar() && node.text.find(".py:") != std::string::npos; }

// The one value of the `model` parameter, if that is FILE:NAME.
const Node* code_named_by(const Node& parameter) {
  const Node* node = parameter.find("value") != nullptr ? parameter.find("value") : parameter.find("values");
  if (node == nullptr) node = &parameter;
  if (node->is_scalar() && node->text.ends_with(".py")) {
    fail(*node, fmt::format("the model {} names no class or function.", node->text),
         fmt::format("Write it like {}:Net.", node->text));
  }
  if (!node->is_list()) return names_code(*node) ? node : nullptr;
  if (std::ranges::none_of(node->children, names_code)) return nullptr;
  if (node->children.size() > 1) {
    fail(*node, "a model in Python must be its sweep's only one.",
         "To compare several, name a function that picks one by a parameter.");
  }
  return &node->children.front();
}

[[noreturn]] void refuse_argument(const OwnModel& model, const std::string& name, const std::string& place) {
  std::vector<std::string> own, usual;
  for (const auto& [argument, type] : model.arguments) own.push_back(argument);
  for (const ParameterSpec& spec : catalog()) {
    if (!is_own_parameter(model, spec.name)) usual.push_back(spec.name);
  }
  std::string hint = did_you_mean(last_part(name), own);
  for (const std::string& one : usual) {
    std::vector<std::string> spellings = find_spec(one)->other_names;
    spellings.push_back(one);
    if (hint.empty() && nearest_name(last_part(name), spellings)) hint = fmt::format("Did you mean \"{}\"? ", one);
  }
  if (model.has_loader && last_part(name) == "batch_size") {
    hint = "A DataLoader has its own, so pass a function of batch_size that returns one. ";
  } else if (model.has_optimizer && find_spec(name) != nullptr && !find_spec(name)->belongs_to_models()) {
    hint = "The optimizer is your own, so give the function that makes it an argument of this name. ";
  }
  if (hint.empty() && find_spec(name) == nullptr) hint = hint_to_move(name);
  fail(place, fmt::format("unknown parameter \"{}\".", name),
       fmt::format("{}{} and its {} take: {}. Training takes: {}.", hint, model.name,
                   model.has_step || model.has_optimizer || model.has_loader ? "other functions" : "loss",
                   own.empty() ? "nothing" : list_names(own), list_names(usual)));
}

// For a parameter of the model's that looks like one of training's.
void remark_on_name(const OwnModel& model, const std::string& name, const Node& node, Remarks& remarks) {
  for (const ParameterSpec& spec : catalog()) {
    if (spec.name == "model" || spec.belongs_to_models()) continue;
    if (model.has_optimizer && !kOutsideOptimizer.contains(spec.name)) continue;
    if (model.has_loader && spec.name == "batch_size") continue;
    if (spec.name == name && !spec.conditions.empty()) {
      remarks.notice(node, fmt::format("{0} goes to {1} or its loss, and not to the {2}, whose own is called {2}.{0}.",
                                       name, model.name, spec.conditions.front().name));
    } else if (spec.conditions.empty() && std::ranges::count(spec.other_names, name) > 0) {
      remarks.warn(node, fmt::format("{} goes only to {}, and not to its training. Did you mean \"{}\"?", name,
                                     model.name, spec.name));
    }
  }
}

}  // namespace

bool OwnModel::measures(const std::string& metric) const {
  if (has_step) return metric.starts_with("val_") && metric != "val_loss";
  return std::ranges::any_of(metrics, [&](const std::string& one) { return "val_" + one == metric; });
}

void take_own_model(Node& root, const std::filesystem::path& folder, const ModelLoader& load, Sweep& sweep) {
  Node* parameters = root.find("parameters");
  const Node* parameter = parameters != nullptr ? parameters->find("model") : nullptr;
  const Node* code = parameter != nullptr ? code_named_by(*parameter) : nullptr;
  if (code == nullptr || (!load && !sweep.own_model)) return;
  if (!sweep.own_model) {
    const size_t colon = code->text.rfind(':');
    const std::filesystem::path file = (code->is_override ? "" : folder) / code->text.substr(0, colon);
    if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) {
      fail(*code, fmt::format("there is no file {}.", file.string()), "A model's path starts from the sweep file.");
    }
    sweep.own_model = load(file, code->text.substr(colon + 1));
  }
  std::erase_if(parameters->children, [](const Node& entry) { return entry.key == "model"; });
}

bool is_suggested(const Sweep& sweep, const std::string& name) {
  return sweep.own_model && sweep.own_model->has_search && find_parameter(sweep.search.space, name) == nullptr;
}

bool is_own_parameter(const OwnModel& model, const std::string& name) {
  const ParameterSpec* spec = find_spec(name);
  if (spec == nullptr || spec->name == "model" || spec->belongs_to_models()) return true;
  if (model.has_optimizer && !kOutsideOptimizer.contains(spec->name)) return true;
  if (model.has_loader && spec->name == "batch_size") return true;
  if (kModelsFirst.contains(spec->name) && !is_in_training_group(name)) {
    return model.takes_any || name != spec->name || model.arguments.contains(name);
  }
  if (spec->task) return model.has_loss;
  return !spec->conditions.empty() && !is_in_training_group(name) && model.arguments.contains(spec->name);
}

const ParameterSpec* own_spec(const OwnModel& model, const std::string& name) {
  static const ParameterSpec real{.field = &TrialSettings::lr}, integer{.field = &TrialSettings::width};
  auto found = model.arguments.find(with_underscores(name));
  if (found == model.arguments.end()) found = model.arguments.find(std::string(last_part(name)));
  if (found == model.arguments.end() || found->second == OwnModel::Type::kAny) return nullptr;
  return found->second == OwnModel::Type::kReal ? &real : &integer;
}

void check_own_parameters(const Node& root, const Sweep& sweep, Remarks& remarks) {
  const OwnModel& model = *sweep.own_model;
  std::map<std::string, std::string> places;  // By argument.
  search::Params all;
  for (const search::Parameter& parameter : sweep.search.space) {
    all[parameter.name] = {};
    if (!is_own_parameter(model, parameter.name)) continue;
    const std::string argument = argument_name(sweep, parameter.name);
    const std::string& place = sweep.places.at("parameters." + parameter.name);
    if (!model.takes_any && !model.arguments.contains(first_name(argument)))
      refuse_argument(model, parameter.name, place);
    if (const auto [other, is_new] = places.emplace(argument, place); !is_new) {
      fail(place, fmt::format("the argument \"{}\" is repeated: it is also at {}.", argument, other->second),
           fmt::format("Keep one of the two, or give {} an argument for each, such as {}.", model.name,
                       with_underscores(parameter.name)));
    }
    check_loss_is_one(sweep, parameter, place);
    remark_on_name(model, argument, {.place = place}, remarks);
  }
  std::set<std::string> given;
  for (const auto& [argument, value] : own_arguments(sweep, all)) given.insert(first_name(argument));
  for (const std::string& argument : model.required) {
    if (given.contains(argument)) continue;
    fail(*root.find("parameters"), fmt::format("{} or its loss needs the argument \"{}\".", model.name, argument),
         "List its values under `parameters`, or give it a default.");
  }
}

search::Params own_arguments(const Sweep& sweep, const search::Params& params) {
  const OwnModel& model = *sweep.own_model;
  search::Params arguments;
  for (const auto& [name, value] : params) {
    if (is_suggested(sweep, name)) {
      arguments[name] = value;
      continue;
    }
    const std::string argument = argument_name(sweep, name);
    const bool is_asked_for = model.arguments.contains(first_name(argument)) && !is_in_training_group(name);
    if (is_asked_for || is_own_parameter(model, name)) arguments[argument] = value;
  }
  return arguments;
}

Node to_node(const OwnModel& model) {
  Node node = to_node(search::Params{{"name", model.name},
                                     {"file", model.file.string()},
                                     {"takes_any", model.takes_any},
                                     {"has_loss", model.has_loss},
                                     {"has_fixed_rows", model.has_fixed_rows},
                                     {"fingerprint", model.fingerprint}});
  for (const auto& [key, flag] : kClientParts) {
    if (model.*flag) node.set(key, to_node(search::Value(true)));
  }
  search::Params types;
  for (const auto& [name, type] : model.arguments) types[name] = word_for(type, kTypeWords);
  node.set("arguments", to_node(types));
  node.set("metrics", list_of(model.metrics));
  return node;
}

OwnModel read_own_model(const Node& node) {
  const auto field = [&](const char* key) -> const Node& {
    if (node.find(key) == nullptr) fail(node, fmt::format("the stored model has no {}.", key), "Start a new sweep.");
    return *node.find(key);
  };
  OwnModel model{.name = field("name").text,
                 .file = field("file").text,
                 .takes_any = read_flag(field("takes_any"), "takes_any"),
                 .has_loss = read_flag(field("has_loss"), "has_loss"),
                 .fingerprint = field("fingerprint").text};
  if (const Node* flag = node.find("has_fixed_rows")) model.has_fixed_rows = read_flag(*flag, flag->key);
  for (const auto& [key, flag] : kClientParts) model.*flag = node.find(key) != nullptr;
  for (const Node& entry : field("arguments").children) {
    model.arguments[entry.key] = static_cast<OwnModel::Type>(read_word(entry, entry.key, kTypeWords));
  }
  for (const Node& entry : field("metrics").children) model.metrics.push_back(entry.text);
  return model;
}

}  // namespace hfta::tuner
