#include "tuner/sweep/read_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tuner/sweep/catalog.h"
#include "tuner/sweep/keys.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

// Reads `metric.also`.
std::vector<std::string> read_other_metrics(const Node& node) {
  std::vector<std::string> names = {"all"};
  for (const MetricSpec& metric : kMetrics) names.push_back(metric.name);
  std::set<size_t> chosen;
  for (const Node& name : node.is_list() ? node.children : std::vector{node}) {
    chosen.insert(read_word(name, "metric.also", names));
  }
  if (chosen.contains(0)) return {"all"};
  std::vector<std::string> also;
  for (const size_t index : chosen) {
    if (kMetrics[index - 1].needs_outputs) also.push_back(names[index]);  // The others are measured anyway.
  }
  return also;
}

void read_metric(const Node& node, Sweep& sweep, Remarks& remarks) {
  check_section(node, "metric");
  sweep.places["metric"] = node.place;
  const Node* name = node.get("name");
  if (name == nullptr) fail(node, "metric has no name.", "Add one, such as `name: val_loss`.");
  sweep.metric.name = read_name(*name, "metric.name");
  const Node* goal = node.get("goal");
  if (goal != nullptr) sweep.search.goal = static_cast<search::Goal>(read_word(*goal, "metric.goal", kGoalWords));
  if (const Node* n = node.get("target")) sweep.search.target = read_real(*n, "metric.target");
  if (const Node* n = node.get("summary")) {
    sweep.metric.summary = static_cast<Summary>(read_word(*n, "metric.summary", kSummaryWords));
  }
  if (const Node* n = node.get("also")) sweep.metric.also = read_other_metrics(*n);
  if (!sweep.data) return;

  std::vector<std::string> names = item_names(kMetrics);
  if (sweep.own_model) {
    for (const std::string& own : sweep.own_model->metrics) names.push_back("val_" + own);
    if (sweep.own_model->measures(sweep.metric.name)) names.push_back(sweep.metric.name);
  }
  const size_t index = read_word(*name, "metric.name", names);
  sweep.metric.name = names[index];
  const bool is_own = sweep.own_model && sweep.own_model->measures(sweep.metric.name);
  if (index >= kMetrics.size() || (is_own && kMetrics[index].needs_outputs)) {
    if (goal != nullptr) return;
    fail(node, fmt::format("{} has no goal.", sweep.metric.name), "Add `goal: maximize` or `goal: minimize`.");
  }
  const MetricSpec& metric = kMetrics[index];
  if (goal == nullptr) {
    sweep.search.goal = metric.goal;
  } else if (metric.goal != sweep.search.goal) {
    remarks.warn(*goal, fmt::format("the worst trial will win. Did you mean to {} {}?",
                                    word_for(metric.goal, kGoalWords), metric.name));
  }
  if (metric.goal == search::Goal::kMaximize && sweep.search.target > 1) {
    remarks.warn(*node.get("target"), metric.name + " is at most 1, so no trial can reach this target.");
  }
}

void settle_gan_metric(const Node* given, Sweep& sweep, Remarks& remarks) {
  if (given == nullptr) {
    sweep.metric.name = "val_energy_distance";
  } else if (sweep.metric.name.ends_with("_loss")) {
    remarks.warn(*given, "a GAN's loss says little about its images. Did you mean val_energy_distance?");
  }
}

// For data that the program has in memory, the section says only how to split it.
DataSettings read_given_data(const Node& node, uint64_t sweep_seed, Remarks& remarks) {
  check_keys(node, "data that has no path", {"validation", "test", "folds", "seed", "task"});
  Node with_path = node;
  with_path.set("path", {.kind = Node::Kind::kScalar, .text = "data"});
  DataSettings data = read_data(with_path, sweep_seed, remarks);
  data.path.clear();
  return data;
}

CheckpointSettings read_checkpoints(const Node& node) {
  check_section(node, "checkpoints");
  CheckpointSettings checkpoints;
  if (const Node* n = node.get("keep")) {
    checkpoints.keep = lower_case(n->text) == "all" ? std::numeric_limits<int64_t>::max()
                                                    : read_integer(*n, "checkpoints.keep", kAtLeastZero);
  }
  if (const Node* n = node.get("interval"))
    checkpoints.interval = read_duration(*n, "checkpoints.interval", {.min = 0, .max = 1e9});
  return checkpoints;
}

std::optional<EnsembleSettings> read_ensemble(const Node& node, const Sweep& sweep) {
  if (node.is_scalar() && !read_flag(node, "ensemble")) return std::nullopt;
  if (sweep.own_model) {
    fail(node, "an ensemble needs one of the built-in models.",
         "Remove it. With `checkpoints: {keep: N}`, you can combine the best trials in your own code.");
  }
  EnsembleSettings ensemble;
  if (node.is_scalar()) return ensemble;
  check_section(node, "ensemble");
  if (const Node* n = node.get("size")) ensemble.size = read_integer(*n, "ensemble.size", {.min = 1, .max = 256});
  if (const Node* n = node.get("refit")) ensemble.refit = read_flag(*n, "ensemble.refit");
  return ensemble;
}

}  // namespace

Sweep read_settings(const Node& root, Sweep sweep) {
  Remarks remarks;
  check_top_level(root, remarks);
  if (const Node* n = root.get("name")) sweep.name = read_name(*n, "name");
  if (const Node* n = root.get("seed")) sweep.search.seed = read_integer(*n, "seed", kAtLeastZero);
  if (const Node* n = root.find("data")) {
    const bool is_given = sweep.own_model && sweep.own_model->file.empty() && n->get("path") == nullptr;
    sweep.data = (is_given ? read_given_data : read_data)(*n, sweep.search.seed, remarks);
  }
  if (const Node* n = root.get("metric")) read_metric(*n, sweep, remarks);
  if (const Node* n = root.get("repeats")) sweep.repeats = read_integer(*n, "repeats", {.min = 1, .max = 10'000});
  if (const Node* n = root.get("patience")) sweep.patience = read_integer(*n, "patience", kAtLeastOne);
  if (const Node* n = root.get("steps_per_epoch")) {
    sweep.steps_per_epoch = read_integer(*n, "steps_per_epoch", {.min = 1, .max = 1e9});
  }
  if (const Node* n = root.get("time_limit")) {
    sweep.time_limit = read_duration(*n, "time_limit", {.min = 0, .max = 1e9, .above_min = true});
  }
  if (const Node* n = root.get("on_failure")) {
    sweep.on_failure = static_cast<OnFailure>(read_word(*n, "on_failure", kOnFailureWords));
  }
  if (const Node* n = root.get("checkpoints")) {
    sweep.checkpoints = read_checkpoints(*n);
    sweep.overrides_keep = n->get("keep") != nullptr && n->get("keep")->is_override;
  }
  if (const Node* n = root.get("ensemble")) {
    sweep.ensemble = read_ensemble(*n, sweep);
    sweep.places["ensemble"] = n->place;
  }
  if (const Node* n = root.get("hang_timeout")) {
    sweep.hang_timeout = read_duration(*n, "hang_timeout", {.min = 1, .max = 1e9});
  }
  if (const Node* n = root.get("slurm")) sweep.slurm = read_slurm(*n);
  sweep.search.epochs = std::get<int64_t>(sweep.defaults.at("epochs"));
  if (const Node* n = root.get("layers")) {
    sweep.layers = read_layers(*n);
    sweep.places["layers"] = n->place;
  }
  read_search(root, sweep, remarks);
  sweep.gives_strict = sweep.search.early_terminate && root.get("early_terminate")->get("strict") != nullptr;
  if (sweep.data) {
    sweep.own_model ? settle_own_model(root, sweep, remarks) : settle_models(root, sweep);
    check_data_keys(*root.find("data"), *sweep.data);
    if (sweep.data->use == DataUse::kGeneration) settle_gan_metric(root.get("metric"), sweep, remarks);
    if (sweep.data->task) check_task(sweep, *sweep.data->task);
  }
  sweep.notices = std::move(remarks.notices);
  sweep.warnings = std::move(remarks.warnings);
  return sweep;
}

}  // namespace hfta::tuner
