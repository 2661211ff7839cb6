#include "tuner/sweep/keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "tuner/base/suggest.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

const std::vector<std::string> kKeys = {
    "name",    "description",  "method",          "metric",     "run_cap",         "seed",
    "data",    "parameters",   "try_first",       "hyperband",  "early_terminate", "round_size",
    "repeats", "patience",     "steps_per_epoch", "time_limit", "on_failure",      "checkpoints",
    "layers",  "hang_timeout", "slurm",           "ensemble"};

// These tell Weights & Biases how to launch a script and where to log it.
const std::vector<std::string> kUnusedKeys = {"program", "command", "project",   "entity",    "apiVersion",
                                              "kind",    "job",     "image_uri", "controller"};

const std::vector<std::string> kDataKeys = {
    "path",       "target",      "task",     "header",        "separator", "decimal",         "dates",
    "missing",    "columns",     "positive", "class_weights", "split",     "order_by",        "group_by",
    "validation", "test",        "folds",    "seed",          "labels",    "validation_path", "validation_labels",
    "test_path",  "test_labels", "resize",   "crop_padding",  "flip",      "tokens",          "context",
    "encoding",   "not_missing", "infer",    "sheet"};

const std::map<std::string, std::vector<std::string>> kSections = {
    {"data", kDataKeys},
    {"metric", {"name", "goal", "target", "summary", "also", "impute", "impute_while_running"}},
    {"checkpoints", {"keep", "interval"}},
    {"ensemble", {"size", "refit"}},
};

bool has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::vector<std::string> top_level_keys() {
  std::vector<std::string> keys = kKeys;
  keys.insert(keys.end(), kUnusedKeys.begin(), kUnusedKeys.end());
  return keys;
}

std::string hint_to_move(const std::string& key) {
  if (has(kKeys, key)) return "Move it to the top level, with no indentation. ";
  if (find_spec(key) != nullptr) return "Move it under `parameters`. ";
  std::vector<std::string> sections;
  for (const auto& [section, keys] : kSections) {
    if (has(keys, key)) sections.push_back(section);
  }
  return sections.empty() ? "" : fmt::format("Move it under `{}`. ", fmt::join(sections, "` or `"));
}

void check_top_level(const Node& root, Remarks& remarks) {
  std::vector<std::string> unused;
  for (const Node& entry : root.children) {
    if (has(kUnusedKeys, entry.key)) unused.push_back(entry.key);
    if (has(kKeys, entry.key) || has(kUnusedKeys, entry.key)) continue;
    std::vector<std::string> spellings = top_level_keys();
    spellings.emplace_back("precision");
    std::string hint = did_you_mean(entry.key, spellings);
    if (entry.holds_anchor && hint.empty() && find_spec(entry.key) == nullptr) continue;  // It is there to be aliased.
    if (std::string move = hint_to_move(entry.key); !move.empty()) hint = std::move(move);
    if (entry.key == "n_trials" || entry.key == "num_samples" || entry.key == "trials" || entry.key == "count") {
      hint = "Did you mean \"run_cap\"? ";
    }
    fail(entry, fmt::format("unknown key \"{}\".", shortened(entry.key)),
         fmt::format("{}The keys are: {}, precision.", hint, list_names(kKeys)));
  }
  if (const Node* metric = root.get("metric")) {
    if (metric->get("impute") != nullptr) unused.emplace_back("metric.impute");
    if (metric->get("impute_while_running") != nullptr) unused.emplace_back("metric.impute_while_running");
  }
  if (unused.empty()) return;
  remarks.notice(*root.find(unused[0].substr(0, unused[0].find('.'))),
                 fmt::format("these keys of Weights & Biases are not used: {}.", list_names(unused)));
}

void check_section(const Node& node, const std::string& section) {
  const std::vector<std::string>& keys = kSections.at(section);
  const auto stray = std::ranges::find_if(node.children, [&](const Node& entry) { return !has(keys, entry.key); });
  if (const std::string hint = stray == node.children.end() ? "" : hint_to_move(stray->key); !hint.empty()) {
    fail(*stray, fmt::format("unknown key \"{}\" in {}.", shortened(stray->key), section),
         fmt::format("{}The keys are: {}.", hint, list_names(keys)));
  }
  check_keys(node, section, keys);
}

void refuse_unknown_parameter(const Node& node, const std::string& name) {
  const std::string cause = fmt::format("unknown parameter \"{}\".", name);
  if (has({"min", "max", "step", "value", "values", "distribution"}, std::string(last_part(name)))) {
    fail(node, cause, "Indent it under the parameter that it belongs to.");
  }
  std::vector<std::string> names = item_names(catalog());
  const std::string listed = list_names(names, names.size());
  for (const ParameterSpec& spec : catalog()) {
    names.insert(names.end(), spec.other_names.begin(), spec.other_names.end());
  }
  std::string hint = has(names, name) ? "" : hint_to_move(name);
  if (const auto nearest = nearest_name(last_part(name), names); nearest && hint.empty()) {
    const auto meant = std::ranges::find_if(
        catalog(), [&](const ParameterSpec& spec) { return spec.name == *nearest || has(spec.other_names, *nearest); });
    hint = fmt::format("Did you mean \"{}\"? ", meant->name);
  }
  fail(node, cause, fmt::format("{}The parameters are: {}.", hint, listed));
}

}  // namespace hfta::tuner
