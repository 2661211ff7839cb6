#include "tuner/sweep/read_distribution.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <numeric>

namespace hfta::tuner {
namespace {

using search::Choice;

const std::map<std::string, std::string> kOptunaKeys = {
    {"choices", "Write `values`."},
    {"high", "Write `min` and `max` for the bounds."},
    {"log", "For a log scale, write `distribution: log_uniform_values`."},
    {"low", "Write `min` and `max` for the bounds."},
};

search::Value read_listed(const Declaration& declaration, const Node& node, Remarks& remarks) {
  search::Value value = read_value(node, declaration.name, declaration.spec);
  const auto* integer = std::get_if<int64_t>(&value);
  if (declaration.spec == nullptr && integer != nullptr && *integer != read_integer(node, declaration.name)) {
    remarks.warn(node, fmt::format("{} is octal for {}, as in Weights & Biases. For decimal, drop the leading zero.",
                                   node.text, *integer));
  }
  return value;
}

std::vector<double> read_probabilities(const Node& node, const Declaration& declaration, size_t count,
                                       Remarks& remarks) {
  if (!node.is_list() || node.children.size() != count) {
    fail(node, fmt::format("the probabilities of {} do not match its {} values.", declaration.name, count),
         "List one probability for each value.");
  }
  std::vector<double> probabilities;
  probabilities.reserve(count);
  for (const Node& item : node.children)
    probabilities.push_back(read_real(item, "a probability", {.min = 0, .max = 1e9}));
  const double sum = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  if (sum == 0) fail(node, "every probability is 0.", "Make them add up to 1.");
  if (declaration.in_grid) {
    remarks.notice(node, "a grid tries every value once, so probabilities are not used.");
    return {};
  }
  if (std::abs(sum - 1) > 0.011) {  // Three times 0.33 is close enough.
    remarks.warn(node, fmt::format("the probabilities of {} add up to {:g}, so they are scaled to add up to 1.",
                                   declaration.name, sum));
  }
  return probabilities;
}

Choice read_choice(const Declaration& declaration, const Node& list, const Node* weights, Remarks& remarks) {
  if (!list.is_list() || list.children.empty()) {
    fail(list, fmt::format("the values of {} must be a list of at least one.", declaration.name),
         "Write them like `values: [1, 2]`, or write `value: 1`.");
  }
  std::vector<double> probabilities;
  if (weights != nullptr) probabilities = read_probabilities(*weights, declaration, list.children.size(), remarks);

  Choice choice;
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < list.children.size(); ++i) {
    const Node& item = list.children[i];
    search::Value value = read_listed(declaration, item, remarks);
    if (!probabilities.empty() && probabilities[i] == 0) continue;
    const auto [position, is_new] = positions.emplace(search::identity(value), choice.values.size());
    if (is_new) {
      choice.values.push_back(std::move(value));
      if (!probabilities.empty()) choice.probabilities.push_back(probabilities[i]);
    } else {
      remarks.warn(item, fmt::format("{} has the value {} twice, and the repeated one is dropped.", declaration.name,
                                     search::to_text(value)));
      if (!probabilities.empty()) choice.probabilities[position->second] += probabilities[i];
    }
  }
  if (choice.values.size() == 1) choice.probabilities.clear();
  return choice;
}

Choice read_constant(const Declaration& declaration, const Node& node, Remarks& remarks) {
  if (declaration.spec != nullptr && node.is_list()) {
    fail(node, fmt::format("the value of {} is a list.", declaration.name), "To try each item, write `values`.");
  }
  return {.values = {read_listed(declaration, node, remarks)}};
}

// The distribution that the entry names or, failing that, the one that its keys imply.
std::string distribution_name(const Declaration& declaration) {
  const Node& node = declaration.node;
  if (const Node* named = node.get("distribution")) {
    std::vector<std::string> names = {"constant", "categorical", "categorical_w_probabilities", "int_uniform"};
    for (std::string& name : range_names()) names.push_back(std::move(name));
    return names[read_word(*named, "distribution", names)];
  }
  if (node.find("values") != nullptr) return "categorical";
  if (node.find("value") != nullptr) return "constant";
  if (node.find("min") == nullptr && node.find("max") == nullptr) {
    fail(node, fmt::format("{} has no values.", declaration.name),
         "Give it `value`, `values`, `min` and `max`, or a `distribution`.");
  }
  if (node.get("q") != nullptr) return "q_uniform";
  if (node.get("step") != nullptr || !has_integer_bounds(declaration)) return "uniform";
  const auto is = [&](const char* key, const char* text) { return node.get(key) && node.get(key)->text == text; };
  if (declaration.is_argument && declaration.spec == nullptr && is("min", "0") && is("max", "1")) {
    fail(node,
         fmt::format("{} would be only 0 or 1, since its bounds are whole and its argument has no type.",
                     declaration.name),
         "For any number between, write `min: 0.0, max: 1.0`. For those two, write `values: [0, 1]`.");
  }
  return "int_uniform";
}

const Node& required(const Declaration& declaration, const std::string& distribution, const char* key) {
  const Node* node = declaration.node.find(key);
  if (node != nullptr) return *node;
  fail(declaration.node, fmt::format("{} is {}, but has no `{}`.", declaration.name, distribution, key),
       fmt::format("Add `{}`, or choose another distribution.", key));
}

search::Distribution read_mapping(const Declaration& declaration, Remarks& remarks) {
  const Node& node = declaration.node;
  for (const auto& [key, fix] : kOptunaKeys) {
    if (const Node* entry = node.find(key))
      fail(*entry, fmt::format("unknown key \"{}\" in the parameter {}.", key, declaration.name), fix);
  }
  check_keys(node, "the parameter " + declaration.name,
             {"value", "values", "probabilities", "distribution", "min", "max", "step", "q", "mu", "sigma", "a", "b",
              "when", "parameters"});
  const std::string distribution = distribution_name(declaration);
  const std::string section = fmt::format("{}, which is {}", declaration.name, distribution);
  if (distribution == "constant") {
    const Node& value = required(declaration, distribution, "value");
    check_keys(node, section, {"value", "distribution", "when"});
    return read_constant(declaration, value, remarks);
  }
  if (distribution.starts_with("categorical")) {
    const Node& values = required(declaration, distribution, "values");
    check_keys(node, section, {"values", "probabilities", "distribution", "when"});
    return read_choice(declaration, values, node.get("probabilities"), remarks);
  }
  const ParameterSpec* spec = declaration.spec;
  if (spec != nullptr && !spec->is_real() && !spec->is_integer()) {
    fail(node, fmt::format("{} is not a number, so it cannot have a range.", declaration.name),
         "List what to try under `values`.");
  }
  const bool is_stepped = node.get("step") != nullptr || (spec != nullptr && spec->is_integer());
  if (distribution == "int_uniform" || (distribution == "uniform" && is_stepped)) {
    check_keys(node, section, {"min", "max", "step", "distribution", "when"});
    return read_steps(declaration, distribution == "int_uniform", remarks);
  }
  return read_range(declaration, distribution, remarks);
}

}  // namespace

search::Distribution read_distribution(const Declaration& declaration, Remarks& remarks) {
  const Node& node = declaration.node;
  if (node.is_null()) {
    fail(node, fmt::format("{} has no values.", declaration.name),
         "Write them after the colon, or indent the lines that belong to it.");
  }
  if (node.is_scalar()) return read_constant(declaration, node, remarks);
  if (node.is_list()) return read_choice(declaration, node, nullptr, remarks);
  search::Distribution distribution = read_mapping(declaration, remarks);
  if (search::count_values(distribution) == 1) return Choice{.values = {search::value_at(distribution, 0)}};
  return distribution;
}

}  // namespace hfta::tuner
