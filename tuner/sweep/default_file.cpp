#include "tuner/sweep/default_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/spelling.h"
#include "tuner/sweep/file_names.h"
#include "tuner/sweep/keys.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/words.h"
#include "tuner/sweep/yaml/node.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

constexpr double kHeldOutShare = 0.15;
// These give an accuracy to 0.3 points, and more would only slow each epoch.
constexpr double kMostHeldOutRows = 30'000;

constexpr std::string_view kTemplate =
    R"(# Check this file with `hfta-tune plan FILE`, and start its sweep with `hfta-tune run FILE`.
# A database has one sweep of each name. To run it again after an edit, change the name, or add --extend if the edit
# only adds trials or values.
name: {name}

data:  # Paths are relative to this file.
{data}
# Other metrics: {other_metrics}.
metric: {{name: {metric}, summary: best, also: all}}
method: bayes  # Or random, grid, hyperband.
run_cap: {trials}  # Trials in all.
round_size: {round_size}  # Trials proposed at once.
patience: {patience}  # A trial ends after this many epochs with no better score.
{short_epochs}# time_limit: 30m
seed: 0
# The model to ship is the mean of this many picks among the trials, each trained again on all the rows.
ensemble: {{size: {ensemble}, refit: true}}

parameters:  # Each is one value, a list or a range.
  model: tabular
  width: {width}
  depth: 3  # Hidden layers.
  bins: [{bins}]  # Even ones, for each column of numbers.
  splits: {splits}  # The most further edges, at which the target changes.
{l1}{link}  activation: [relu, gelu]
  dropout: {{min: 0, max: 0.3}}
  optimizer: adamw
  lr: {{distribution: log_uniform_values, min: 2e-3, max: 0.02}}
  weight_decay: {{distribution: log_uniform_values, min: 0.03, max: 1}}
  schedule: cosine
  interval: step
  batch_size: {batch_size}
  epochs: {epochs}
)";

// A no-break space is escaped, since reading a file may take it for a slip.
std::string yaml_value(const Node& node) {
  constexpr std::string_view kNoBreak = "\u00a0";
  std::string text = to_json(node);
  for (size_t at = 0; node.quoted && (at = text.find(kNoBreak, at)) != std::string::npos;) {
    text.replace(at, kNoBreak.size(), "\\u00a0");
  }
  return text;
}

std::string yaml_text(const std::string& text) { return yaml_value(to_node(search::Value(text))); }

// `file` is usable from the current folder. A relative one stays relative, so that the two can move together.
std::string yaml_path(fs::path file, const fs::path& folder = {}) {
  if (!folder.empty() && file.is_relative()) {
    file = (fs::weakly_canonical(fs::absolute(file).parent_path()) / file.filename())
               .lexically_proximate(fs::weakly_canonical(fs::absolute(folder)));
  }
  return yaml_text((file.string().starts_with('~') ? "." / file : file).string());
}

}  // namespace

bool is_data_override(std::string_view override) {
  return override.starts_with("data.") || override.starts_with("data=");
}

std::string target_override(const std::string& column) { return "data.target=" + yaml_text(column); }

DefaultFile::DefaultFile(const fs::path& table, std::span<const std::string> overrides) {
  std::vector<std::string> of_data;
  std::ranges::copy_if(overrides, std::back_inserter(of_data), is_data_override);
  const std::string least = fmt::format("{{method: grid, parameters: {{model: tabular}}, data: {}}}", yaml_path(table));
  const Sweep sweep = parse_sweep(least, kDefaultFileName, of_data);
  if (!sweep.data || !sweep.data->target) {
    fail(table.string(), "this is a table, so it needs a target.",
         "Add " + spell("target") + " with the name of the column to predict, or its number from 1.");
  }
  data_ = *sweep.data;
  data_.place.clear();
  Node root{.kind = Node::Kind::kMap};
  for (const std::string& override : of_data) apply_override(root, override, {"data"});
  given_ = *root.find("data");
}

std::string DefaultFile::given_lines(const fs::path& folder) const {
  std::string lines =
      fmt::format("  path: {}\n  target: {}\n", yaml_path(data_.path, folder), yaml_text(*data_.target));
  for (const Node& entry : given_.children) {
    if (entry.key == "path" || entry.key == "target") continue;
    std::string value = yaml_value(entry);
    for (const auto& [key, file] : kOtherFiles) {
      if (entry.key == key) value = yaml_path(fs::proximate(data_.*file), folder);
    }
    lines += fmt::format("  {}: {}\n", entry.key, value);
  }
  return lines;
}

std::string DefaultFile::default_lines(const TableOutline& outline, int64_t folds) const {
  const auto lacks = [&](std::initializer_list<const char*> keys) {
    return std::ranges::none_of(keys, [&](const char* key) { return given_.get(key) != nullptr; });
  };
  const double share = std::min(kHeldOutShare, kMostHeldOutRows / static_cast<double>(outline.rows));
  std::string lines;
  if (lacks({"task"})) {
    lines += fmt::format("  # task: {}  # As inferred from the target.\n", word_for(outline.task, kTaskWords));
  }
  if (lacks({"folds", "validation", "validation_path"})) {
    lines += folds > 1 ? fmt::format("  folds: {}  # Each trial trains once per fold, and ranks by the mean.\n", folds)
                       : fmt::format("  validation: {:.2g}  # The share of the rows that ranks the trials.\n", share);
  }
  if (lacks({"test", "test_path"})) {
    lines += fmt::format("  test: {:.2g}  # The share of the rows that is kept back to score the winner.\n", share);
  }
  return lines;
}

std::string DefaultFile::text(const TableOutline& outline, const fs::path& folder) const {
  const DefaultSizes size = default_sizes(outline);
  const std::string metric = outline.task == TaskKind::kClassification ? "val_loss" : "val_rmse";
  std::vector<std::string> others;
  for (const MetricSpec& other : kMetrics) {
    if (other.name == metric || !other.name.starts_with("val_")) continue;
    if (other.task.value_or(outline.task) == outline.task) others.push_back(other.name);
  }
  const std::string l1 =
      size.most_l1 == 0
          ? ""
          : fmt::format(
                "  l1: {{distribution: log_uniform_values, min: {:.0e}, max: {:.0e}}}  # It drops noisy inputs.\n",
                size.most_l1 / 40, size.most_l1);
  const std::string short_epochs =
      size.steps_per_epoch == 0
          ? ""
          : fmt::format("steps_per_epoch: {}  # Each epoch takes the next rows. Raise it to train for longer.\n",
                        size.steps_per_epoch);
  return fmt::format(
      kTemplate, fmt::arg("name", yaml_text(plain_stem(data_.path) + "-" + lower_case(*data_.target))),
      fmt::arg("data", given_lines(folder) + default_lines(outline, size.folds)), fmt::arg("metric", metric),
      fmt::arg("other_metrics", fmt::join(others, ", ")), fmt::arg("trials", size.trials),
      fmt::arg("round_size", size.trials > 32 ? 16 : 8), fmt::arg("patience", (size.epochs + 2) / 3),
      fmt::arg("short_epochs", short_epochs), fmt::arg("ensemble", size.ensemble), fmt::arg("width", size.width),
      fmt::arg("bins", fmt::join(size.bins, ", ")), fmt::arg("splits", size.splits), fmt::arg("l1", l1),
      fmt::arg("link",
               outline.is_skewed ? "  link: [identity, log]  # The second suits a target with a long tail.\n" : ""),
      fmt::arg("batch_size", size.batch_size), fmt::arg("epochs", size.epochs));
}

}  // namespace hfta::tuner
