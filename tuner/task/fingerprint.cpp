#include "tuner/task/fingerprint.h"

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "fused/capture/hook.h"
#include "fused/core/errors.h"
#include "search/plan.h"

namespace hfta::tuner {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Fingerprint, trials, loaders, measures, source, rows, may_branch,
                                                has_all_trials)

namespace {

using nlohmann::json;
using search::Trial;

// Stored fingerprints depend on these.
constexpr int64_t kRowsToMeasure = 64;
constexpr const char* kFails = "fails";

// A source digest without the hash of its constants.
std::string code_of(const std::string& source) { return source.substr(0, source.find(' ')); }

std::string hash_of(const std::string& text) { return fmt::format("{:016x}", search::derive(0, text)); }

std::string hash_of(const ModelProbe& probe, const Trial& trial, const fused::Outline& outline) {
  return hash_of(outline.calls + outline.constants + probe.optimizer(trial));
}

// Empty if there is too little memory to tell.
std::optional<std::string> hash_of_trial(const ModelProbe& probe, const Trial& trial, const Batch& batch,
                                         bool& may_branch) {
  try {
    const fused::Outline outline = fused::outline(probe.task(trial), batch);
    may_branch |= outline.may_branch;
    return hash_of(probe, trial, outline);
  } catch (const std::exception& error) {
    return fused::is_out_of_memory(error) ? std::nullopt : std::optional(kFails);
  }
}

// The values of the user's metrics, since code outside PyTorch shows in no outline. Empty if one fails on so few rows.
std::vector<std::string> measures_of(const ModelProbe& probe, const Trial& trial, const Rows& rows) {
  std::vector<std::string> measures;
  if (probe.sweep.own_model->metrics.empty()) return measures;
  try {
    const fused::Task task = probe.task(trial, /*measures_in_step=*/true);
    const c10::NoGradGuard no_grad;
    task.set_mode(fused::Mode::kEvaluate);
    task.around_pass(0, /*is_watched=*/true, [&] {
      const fused::Hook hook(0, c10::kCPU);
      for (const at::Tensor& output : task.evaluate(example_batch(rows, std::max(kRowsToMeasure, probe.rows), 0))) {
        if (output.dim() == 0) measures.push_back(fmt::format("{}", output.item<double>()));
      }
    });
  } catch (const std::exception&) {
    measures.clear();
  }
  return measures;
}

bool are_close(const std::vector<std::string>& these, const std::vector<std::string>& those) {
  return std::ranges::equal(these, those, [](const std::string& one, const std::string& other) {
    const double a = std::strtod(one.c_str(), nullptr), b = std::strtod(other.c_str(), nullptr);
    return one == other || std::abs(a - b) <= 1e-4 * std::abs(a) + 1e-6;
  });
}

// The sweep's own fingerprint of its data has only those of its first trial.
std::string loaders_of(const Sweep& sweep, const Trial& trial, const Fold& fold) {
  std::string all;
  for (const Rows* rows : {&fold.train, &fold.validation, &fold.test}) {
    if (rows->load) all += rows->load(loader_arguments(sweep, trial.params))->fingerprint;
  }
  return hash_of(all);
}

// Few trials in which every argument takes each of its values, or both ends of a range, since code may branch on it.
std::vector<Trial> covering(const Sweep& sweep, const std::vector<Trial>& trials) {
  constexpr size_t kMostTrials = 16, kMostValues = 8;
  std::map<std::string, std::set<search::Value>> wanted;
  for (const Trial& trial : trials) {
    for (const auto& [name, value] : own_arguments(sweep, trial.params)) wanted[name].insert(value);
  }
  for (auto& [name, values] : wanted) {
    const bool is_range = values.size() > kMostValues && !std::holds_alternative<std::string>(*values.rbegin());
    if (is_range) values = {*values.begin(), *values.rbegin()};
  }
  std::vector<Trial> chosen;
  for (const Trial& trial : trials) {
    size_t covered = 0;
    for (const auto& [name, value] : own_arguments(sweep, trial.params)) covered += wanted[name].erase(value);
    if (chosen.empty() || (covered > 0 && chosen.size() < kMostTrials)) chosen.push_back(trial);
  }
  return chosen;
}

// Version 0.1.0 stored a trial's number and the hash of its calls, or nothing.
bool has_same_calls(const ModelProbe& probe, const std::string& fingerprint, const Batch& batch) {
  for (const Trial& trial : search::typical_trials(probe.sweep.search, kTrialsToTry)) {
    const std::string number = fmt::format("{}:", trial.number);
    if (!fingerprint.starts_with(number)) continue;
    try {
      return number + hash_of(fused::outline(probe.task(trial, true), batch).calls) == fingerprint;
    } catch (const std::exception&) {
      return false;
    }
  }
  return true;
}

// A hash that differs counts as a change only if a second try gives the same hash, since some code never repeats
// itself. Without `rows` the batch is blank, so code that branches on its inputs is judged by its source alone.
CodeChange compare(ModelProbe probe, const Rows* rows) {
  const std::string& text = probe.sweep.own_model->fingerprint;
  const bool is_json = text.starts_with('{');
  const auto stored = is_json ? Fingerprint::parse(text) : Fingerprint{.rows = kRowsToTry};
  probe.rows = stored.rows;
  const Batch batch = rows != nullptr ? example_batch(*rows, stored.rows, 0) : blank_batch(probe.shape, stored.rows);
  if (!is_json) return has_same_calls(probe, text, batch) ? CodeChange::kNone : CodeChange::kBehaviour;
  bool may_branch = stored.may_branch, has_measured = rows == nullptr;
  for (const Trial& trial : search::typical_trials(probe.sweep.search, kTrialsToTry)) {
    const auto found = stored.trials.find(trial.number);
    if (found == stored.trials.end() || found->second == kFails) continue;  // Mending a failure changes no result.
    const auto hash = hash_of_trial(probe, trial, batch, may_branch);
    if (hash && hash != found->second && (rows != nullptr || !stored.may_branch)) {
      const Batch again = rows != nullptr ? batch : Batch{batch[0].add(1), batch[1]};
      if (hash == hash_of_trial(probe, trial, again, may_branch)) return CodeChange::kBehaviour;
      may_branch = true;
    }
    if (std::exchange(has_measured, true) || stored.measures.empty()) continue;
    const std::vector<std::string> measures = measures_of(probe, trial, *rows);
    if (!are_close(measures, stored.measures) && are_close(measures, measures_of(probe, trial, *rows))) {
      return CodeChange::kBehaviour;
    }
  }
  const std::string source = probe.source();
  // An edit to code that branches may lie on a path that no try takes.
  if (may_branch && code_of(source) != code_of(stored.source)) return CodeChange::kBehaviour;
  const OwnModel& model = *probe.sweep.own_model;
  const bool is_certain =
      stored.has_all_trials && !may_branch && model.metrics.empty() && !model.has_optimizer && !model.has_search;
  return is_certain || source == stored.source ? CodeChange::kNone : CodeChange::kSource;
}

}  // namespace

Fingerprint Fingerprint::parse(const std::string& text) { return json::parse(text).get<Fingerprint>(); }
std::string Fingerprint::text() const { return json(*this).dump(); }

Fingerprint fingerprint_of(const ModelProbe& probe, const std::vector<Trial>& trials, const fused::Outline& first,
                           const Rows& rows) {
  Fingerprint made{.trials = {{trials[0].number, hash_of(probe, trials[0], first)}},
                   .measures = measures_of(probe, trials[0], rows),
                   .rows = probe.rows,
                   .may_branch = first.may_branch};
  const Batch batch = example_batch(rows, probe.rows, 0);
  std::set<search::Params> tried;
  for (const Trial& trial : covering(probe.sweep, trials)) {
    tried.insert(own_arguments(probe.sweep, trial.params));
    if (made.trials.contains(trial.number)) continue;
    if (const auto hash = hash_of_trial(probe, trial, batch, made.may_branch)) made.trials[trial.number] = *hash;
  }
  made.has_all_trials = std::ranges::all_of(
      trials, [&](const Trial& trial) { return tried.contains(own_arguments(probe.sweep, trial.params)); });
  made.source = probe.source();  // Last, when it is known what the code changes itself.
  return made;
}

void Fingerprint::add_loaders(const Sweep& sweep, const Fold& fold) {
  if (!sweep.own_model->code->loader_arguments) return;
  for (const Trial& trial : covering(sweep, search::typical_trials(sweep.search, kTrialsToTry)))
    loaders[trial.number] = loaders_of(sweep, trial, fold);
}

bool Fingerprint::matches_trial(const ModelProbe& probe, const Trial& trial, const Rows& data) const {
  bool branches = false;
  const auto hash = [&] { return hash_of_trial(probe, trial, example_batch(data, rows, 0), branches); };
  const auto found = hash();
  return found == trials.at(trial.number) || found != hash();
}

bool Fingerprint::matches_source(const ModelProbe& probe) const { return code_of(probe.source()) == code_of(source); }

CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const Dataset& dataset) {
  if (stored.own_model->fingerprint == wanted.own_model->fingerprint) return CodeChange::kNone;
  const Fold fold = dataset.fold(0);
  if (const std::string& text = stored.own_model->fingerprint; text.starts_with('{')) {
    const std::map<int64_t, std::string> loaders = Fingerprint::parse(text).loaders;
    for (const Trial& trial : search::typical_trials(stored.search, kTrialsToTry)) {
      const auto found = loaders.find(trial.number);
      if (found != loaders.end() && found->second != loaders_of(wanted, trial, fold)) return CodeChange::kData;
    }
  }
  return compare({*wanted.own_model->code, stored, dataset.shape()}, &fold.train);
}

CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const TaskShape& shape) {
  return compare({*wanted.own_model->code, stored, shape}, nullptr);
}

}  // namespace hfta::tuner
