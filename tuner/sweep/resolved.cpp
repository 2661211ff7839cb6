#include "tuner/sweep/sweep.h"

#include "search/decimal.h"
#include "tuner/sweep/read_distribution.h"
#include "tuner/sweep/read_settings.h"
#include "tuner/sweep/words.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {
namespace {

void put(Node& map, std::string key, const search::Value& value) { map.set(std::move(key), to_node(value)); }

template <typename Type>
void put_if(Node& map, std::string key, const std::optional<Type>& value) {
  if (value) put(map, std::move(key), *value);
}

Node parameter_node(const search::Parameter& parameter) {
  Node node;
  if (const auto* choice = std::get_if<search::Choice>(&parameter.distribution)) {
    node.set("values", list_of(choice->values));
    if (!choice->probabilities.empty()) node.set("probabilities", list_of(choice->probabilities));
  } else if (const auto* steps = std::get_if<search::Steps>(&parameter.distribution)) {
    put(node, "min", search::value_at(*steps, 0));
    put(node, "max", search::value_at(*steps, steps->last_index));
    put(node, "step",
        steps->integer ? search::Value(steps->stride) : search::from_units(steps->stride, steps->decimals));
  } else {
    const auto& range = std::get<search::Range>(parameter.distribution);
    const ShapeNames names = names_of(range.shape);
    put(node, "distribution", std::string(range.q > 0 ? "q_" : "") + names.distribution);
    put(node, names.a, range.a);
    put(node, names.b, range.b);
    if (range.q > 0) put(node, "q", range.integer ? search::Value(static_cast<int64_t>(range.q)) : range.q);
  }
  Node when;
  for (const search::Condition& condition : parameter.conditions) {
    Node& entry = when.set(condition.name, condition.negated ? Node() : list_of(condition.values));
    if (condition.negated) entry.set("not", list_of(condition.values));
  }
  if (when.is_map()) node.set("when", when);
  return node;
}

Node data_node(const DataSettings& data) {
  Node node;
  if (!data.path.empty()) put(node, "path", data.path.string());
  put_if(node, "target", data.target);
  if (data.task) put(node, "task", word_for(*data.task, kTaskWords));
  put_if(node, "header", data.header);
  const bool may_read_text = !data.path.empty() && (data.use == DataUse::kRows || is_text(data.use));
  if (may_read_text && !data.encoding.empty()) put(node, "encoding", data.encoding);
  put_table_settings(data, node);
  if (data.folds == 1 && data.validation_path.empty()) put(node, "validation", data.validation);
  put(node, "test", data.test);
  put(node, "folds", data.folds);
  put(node, "seed", static_cast<int64_t>(data.seed));
  for (const auto& [key, file] : kOtherFiles) {
    if (!(data.*file).empty()) put(node, key, (data.*file).string());
  }
  if (data.resize > 0) put(node, "resize", data.resize);
  if (data.crop_padding > 0) put(node, "crop_padding", data.crop_padding);
  if (data.flip) put(node, "flip", true);
  if (is_text(data.use)) {
    put(node, "tokens", word_for(data.tokens, kTokenWords));
    put(node, "context", data.context);
  }
  return node;
}

void put_search(Node& root, const search::Settings& settings) {
  put(root, "method", std::string(search::to_text(settings.method)));
  put(root, "seed", static_cast<int64_t>(settings.seed));
  put_if(root, "run_cap", settings.run_cap);
  put(root, "round_size", settings.round_size);
  if (settings.method == search::Method::kHyperband) {
    Node& node = root.set("hyperband", {});
    put(node, "max_epochs", settings.hyperband.max_epochs);
    put(node, "min_epochs", settings.hyperband.min_epochs);
    put(node, "eta", settings.hyperband.eta);
  }
  if (const auto& early = settings.early_terminate) {
    Node& node = root.set("early_terminate", {});
    if (early->min_iter > 0) put(node, "min_iter", early->min_iter);
    if (early->max_iter > 0) put(node, "max_iter", early->max_iter);
    if (early->s > 0) put(node, "s", early->s);
    put(node, "eta", early->eta);
    put(node, "strict", early->strict);
  }
  Node& parameters = root.set("parameters", {.kind = Node::Kind::kMap});
  for (const search::Parameter& parameter : settings.space) parameters.set(parameter.name, parameter_node(parameter));
  if (!settings.try_first.empty()) root.set("try_first", list_of(settings.try_first));
}

}  // namespace

Node resolved_settings(const Sweep& sweep) {
  Node root;
  put(root, "name", sweep.name);
  put_search(root, sweep.search);
  Node& metric = root.set("metric", {});
  put(metric, "name", sweep.metric.name);
  put(metric, "goal", word_for(sweep.search.goal, kGoalWords));
  put(metric, "summary", word_for(sweep.metric.summary, kSummaryWords));
  if (!sweep.metric.also.empty()) metric.set("also", list_of(sweep.metric.also));
  put_if(metric, "target", sweep.search.target);
  if (sweep.data) root.set("data", data_node(*sweep.data));
  if (!sweep.layers.empty()) root.set("layers", layers_node(sweep.layers));
  put(root, "repeats", sweep.repeats);
  put_if(root, "patience", sweep.patience);
  put_if(root, "steps_per_epoch", sweep.steps_per_epoch);
  put_if(root, "time_limit", sweep.time_limit);
  put(root, "on_failure", word_for(sweep.on_failure, kOnFailureWords));
  Node& checkpoints = root.set("checkpoints", {});
  put(checkpoints, "keep", sweep.checkpoints.keep);
  put(checkpoints, "interval", sweep.checkpoints.interval);
  if (sweep.ensemble) {
    Node& ensemble = root.set("ensemble", {});
    put(ensemble, "size", sweep.ensemble->size);
    put(ensemble, "refit", sweep.ensemble->refit);
  }
  put_if(root, "hang_timeout", sweep.hang_timeout);
  if (sweep.slurm != SlurmSettings()) root.set("slurm", to_node(sweep.slurm));
  if (sweep.own_model) root.set("own_model", to_node(*sweep.own_model));
  root.set("defaults", to_node(sweep.defaults));
  return root;
}

}  // namespace hfta::tuner
