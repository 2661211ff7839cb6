#include "tuner/report/formats.h"

#include <numeric>

#include "tuner/report/json_values.h"
#include "tuner/report/text.h"
#include "tuner/sweep/sweep.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {
namespace {

Json describe_trial(const Leaderboard& leaderboard, const Standing& standing) {
  const storage::Summary& summary = standing.summary;
  Json trial;
  trial["rank"] = standing.rank;
  trial["number"] = standing.trial->number;
  trial["state"] = search::to_text(standing.trial->state);
  trial["value"] = encode(summary.value);
  trial["epochs"] = summary.epochs;
  if (leaderboard.sweep().runs_per_trial() > 1) trial["value_std"] = encode(summary.spread);
  trial["metrics"] = encode(summary.metrics);
  trial["params"] = encode(standing.trial->params);
  if (const std::string why = reason(leaderboard, standing); !why.empty()) trial["reason"] = why;
  if (!summary.test.empty()) trial["test"] = encode(summary.test);
  return trial;
}

Json describe_run(const Leaderboard& leaderboard, const Standing& standing, int64_t index) {
  const int64_t repeats = leaderboard.sweep().repeats;
  return {{"run", index},
          {"fold", index / repeats},
          {"repeat", index % repeats},
          {"scored_epoch", scored_epoch(standing, index)}};
}

// One element on each line suits people, `grep` and `diff`, and needs no tree of the whole.
template <typename Range, typename Describe>
std::string array_of_lines(const Range& elements, const Describe& describe) {
  std::string text = "[";
  for (const auto& element : elements) {
    text += text.size() == 1 ? "\n" : ",\n";
    text += dump(describe(element));
  }
  return text + "\n]\n";
}

}  // namespace

std::string leaderboard_json(const Leaderboard& leaderboard, const Selection& selection) {
  return array_of_lines(selection.standings,
                        [&](const Standing* standing) { return describe_trial(leaderboard, *standing); });
}

std::string trial_json(const Leaderboard& leaderboard, const Standing& standing) {
  Json trial = describe_trial(leaderboard, standing);
  const std::vector<storage::Run>& runs = leaderboard.results->runs[standing.trial->number];
  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    Json run = describe_run(leaderboard, standing, i);
    run["has_weights"] = !runs[i].checkpoint.empty();
    run["curves"] = encode(runs[i].curves);
    trial["runs"].push_back(std::move(run));
  }
  return dump(trial) + "\n";
}

std::string sweeps_json(std::span<const SweepOverview> sweeps) {
  return array_of_lines(sweeps, [](const SweepOverview& overview) {
    const storage::Sweep& sweep = overview.sweep;
    return Json{{"name", sweep.name},
                {"method", sweep.method},
                {"finished", sweep.finished},
                {"trials", overview.trials},
                {"ended", overview.ended},
                {"metric", sweep.objective.metric},
                {"goal", sweep.objective.goal == search::Goal::kMaximize ? "maximize" : "minimize"},
                {"value", encode(overview.value)},
                {"winner", encode(overview.winner)},
                {"seconds", sweep.seconds},
                {"created", sweep.created}};
  });
}

std::string arrays_json(std::span<const storage::Array> arrays) {
  const auto known = [](int64_t bytes) { return bytes > 0 ? Json(bytes) : Json(); };
  return array_of_lines(arrays, [&](const storage::Array& array) {
    Json trials = Json::array();
    for (const storage::Member& member : array.members) trials.push_back(member.trial);
    return Json{{"array", array.number},
                {"device", array.device},
                {"backend", array.backend},
                {"width", array.members.size()},
                {"throughput", encode(array.usage.throughput)},
                {"planned_bytes", known(array.planned_bytes)},
                {"peak_bytes", known(array.usage.peak_bytes)},
                {"utilisation", encode(array.usage.utilisation)},
                {"state", array_state(array)},
                {"trials", trials}};
  });
}

std::map<std::string, std::string> export_metadata(const Leaderboard& leaderboard, const Standing& standing,
                                                   int64_t run) {
  const storage::Sweep& sweep = leaderboard.sweep();
  const std::string& preprocessing = sweep.preprocessing.at(run / sweep.repeats);
  const Json data = Json::parse(preprocessing);
  const Json& target = data.at("target");
  const Sweep stored = sweep_from_json(sweep.settings, sweep.name);
  Json trial = {{"sweep", sweep.name}, {"metric", sweep.objective.metric}};
  trial.update(describe_trial(leaderboard, standing));
  trial.update(describe_run(leaderboard, standing, run));
  const auto with_model = [&](const Json& model) {
    return std::map<std::string, std::string>{
        {"model", dump(model)}, {"preprocessing", preprocessing}, {"trial", dump(trial)}};
  };
  if (const auto& own = stored.own_model) {
    return with_model({{"name", own->name}, {"arguments", encode(own_arguments(stored, standing.trial->params))}});
  }

  const TrialSettings settings = trial_settings(stored, standing.trial->params);
  Json model = {{"name", settings.model}};
  if (data.contains("inputs")) {
    model["inputs"] = data.at("inputs").size();
  } else {
    const std::vector<int64_t> shape = data.at("input").at("shape");
    model["inputs"] = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    model["shape"] = shape;
  }
  if (settings.model != "dcgan") model["outputs"] = target.contains("classes") ? target.at("classes").size() : 1;
  for (const auto& [name, value] : model_sizes(settings)) model[name] = encode(value);
  if (!settings.layers.empty()) model["layers"] = Json::parse(to_json(layers_node(settings.layers)));
  return with_model(model);
}

}  // namespace hfta::tuner
