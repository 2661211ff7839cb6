#include "tuner/task/examination.h"

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "fused/capture/hook.h"
#include "fused/capture/outline.h"
#include "fused/capture/shared.h"
#include "fused/core/errors.h"
#include "fused/core/out_of_memory.h"
#include "fused/core/random.h"
#include "search/plan.h"
#include "tuner/base/error.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/sweep/yaml/json.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {
namespace {

using nlohmann::json;
using search::Trial;

// Stored fingerprints depend on these three.
constexpr int64_t kTrialsToTry = 64;
constexpr int64_t kRowsToTry = 6;
constexpr int64_t kRowsToMeasure = 64;

// As JSON, it is OwnModel::fingerprint.
struct Fingerprint {
  std::map<int64_t, std::string> trials;  // A hash of what the code does in each, or kFails.
  std::vector<std::string> measures;      // The loss and metrics of the first that works, before it trains.
  std::string source;
  int64_t rows = 0;
  bool may_branch = false;
  bool has_all_trials = false;  // Whether every trial's arguments are those of one of `trials`.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fingerprint, trials, measures, source, rows, may_branch, has_all_trials)

constexpr const char* kFails = "fails";

// Some code, in the trials of a sweep.
struct Subject {
  const ModelCode& code;
  const Sweep& sweep;
  TaskShape shape;
  int64_t rows = kRowsToTry;

  [[nodiscard]] ModelRequest request(const Trial& trial, bool measures_in_step) const {
    ModelRequest request = model_request(sweep, trial.params, shape);
    request.shape.class_weights.clear();  // They are the data's, and its settings are compared apart.
    request.shape.needs_outputs = !output_metrics(sweep, shape.kind).empty();
    request.measures_in_step = measures_in_step;
    return request;
  }

  [[nodiscard]] uint64_t seed(const Trial& trial) const { return trial_settings(sweep, trial.params).seed; }

  [[nodiscard]] fused::Task task(const Trial& trial, bool measures_in_step = false) const {
    fused::Task task;
    fused::with_generator(c10::kCPU, seed(trial), [&] { task = code.build(request(trial, measures_in_step)); });
    fused::move_shared(task.shared, c10::kCPU);
    return task;
  }

  [[nodiscard]] std::string source() const { return code.source_digest ? code.source_digest() : ""; }
};

std::string code_of(const std::string& source) { return source.substr(0, source.find(' ')); }

std::string hash_of(const std::string& text) { return fmt::format("{:016x}", search::derive(0, text)); }

std::string hash_of(const fused::Outline& outline) { return hash_of(outline.calls + outline.constants); }

// Code learns from its first passes what they change, and may build otherwise from then on. Throws too if no checkpoint
// could hold those changes.
void warm_up(const Subject& subject, const Trial& trial, const Batch& batch) {
  const fused::Task task = subject.task(trial);
  // As training would. Otherwise a teacher that follows an equal student would not move.
  for (const auto& [name, tensor] : task.weights) {
    if (tensor.requires_grad()) tensor.detach().mul_(0.99);
  }
  (void)fused::outline(task, batch);
  task.save_state();
}

// Nothing if there is too little memory to tell.
std::optional<std::string> hash_of_trial(const Subject& subject, const Trial& trial, const Batch& batch,
                                         bool& may_branch) {
  try {
    const fused::Outline outline = fused::outline(subject.task(trial), batch);
    may_branch |= outline.may_branch;
    return hash_of(outline);
  } catch (const std::exception& error) {
    return fused::is_out_of_memory(error) ? std::nullopt : std::optional(kFails);
  }
}

// Metrics outside PyTorch show in no outline. None if one fails on so few rows.
std::vector<std::string> measures_of(const Subject& subject, const Trial& trial, const Rows& rows) {
  std::vector<std::string> measures;
  if (subject.sweep.own_model->metrics.empty()) return measures;
  try {
    const fused::Task task = subject.task(trial, /*measures_in_step=*/true);
    const c10::NoGradGuard no_grad;
    task.set_mode(fused::Mode::kEvaluate);
    task.around_pass(0, /*is_watched=*/true, [&] {
      const fused::Hook hook(0, c10::kCPU);
      for (const at::Tensor& output : task.evaluate(example_batch(rows, std::max(kRowsToMeasure, subject.rows), 0))) {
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

// `trials` starts with one that works, whose outline is given.
Fingerprint fingerprint_of(const Subject& subject, const std::vector<Trial>& trials, const fused::Outline& first,
                           const Rows& rows) {
  Fingerprint made{.trials = {{trials[0].number, hash_of(first)}},
                   .measures = measures_of(subject, trials[0], rows),
                   .rows = subject.rows,
                   .may_branch = first.may_branch};
  const Batch batch = example_batch(rows, subject.rows, 0);
  std::set<search::Params> tried;
  for (const Trial& trial : covering(subject.sweep, trials)) {
    tried.insert(own_arguments(subject.sweep, trial.params));
    if (made.trials.contains(trial.number)) continue;
    if (const auto hash = hash_of_trial(subject, trial, batch, made.may_branch)) made.trials[trial.number] = *hash;
  }
  made.has_all_trials = std::ranges::all_of(
      trials, [&](const Trial& trial) { return tried.contains(own_arguments(subject.sweep, trial.params)); });
  made.source = subject.source();  // Last, when it is known what the code changes itself.
  return made;
}

OwnModel::Scoring scoring_of(const Subject& subject, const Trial& trial, const Fold& fold) {
  using enum OwnModel::Scoring;
  if (!subject.code.score) return kInBatches;
  const bool has_metrics = !subject.sweep.own_model->metrics.empty();
  const auto fits = [](const Rows& rows) { return rows.size() <= usual_scoring_rows(rows); };
  if (!has_metrics && fits(fold.validation) && fits(fold.test)) return kInStep;
  OwnModel::Scoring scoring = kInBatches;
  fused::with_generator(c10::kCPU, subject.seed(trial), [&] {
    scoring = subject.code.find_scoring(subject.request(trial, false), example_batch(fold.validation, subject.rows, 0),
                                        example_batch(fold.validation, subject.rows - 2, 1),
                                        std::max(fold.validation.size(), fold.test.size()));
  });
  return scoring == kAtOnce && !has_metrics ? kInStep : scoring;
}

// Before fingerprints were JSON, one was a trial's number and the hash of its calls, or empty.
bool has_same_calls(const Subject& subject, const std::string& fingerprint, const Batch& batch) {
  for (const Trial& trial : search::typical_trials(subject.sweep.search, kTrialsToTry)) {
    const std::string number = fmt::format("{}:", trial.number);
    if (!fingerprint.starts_with(number)) continue;
    try {
      return number + hash_of(fused::outline(subject.task(trial, true), batch).calls) == fingerprint;
    } catch (const std::exception&) {
      return false;
    }
  }
  return true;
}

// Code that never does the same twice is not held against the fingerprint. Without `rows` the batch is not the one that
// it was made with, so neither is code whose outline depends on the batch.
CodeChange compare(Subject subject, const Rows* rows) {
  const std::string& text = subject.sweep.own_model->fingerprint;
  const bool is_json = text.starts_with('{');
  const auto stored = is_json ? json::parse(text).get<Fingerprint>() : Fingerprint{.rows = kRowsToTry};
  subject.rows = stored.rows;
  const Batch batch = rows != nullptr ? example_batch(*rows, stored.rows, 0) : blank_batch(subject.shape, stored.rows);
  if (!is_json) return has_same_calls(subject, text, batch) ? CodeChange::kNone : CodeChange::kBehaviour;
  bool may_branch = stored.may_branch, has_measured = rows == nullptr;
  for (const Trial& trial : search::typical_trials(subject.sweep.search, kTrialsToTry)) {
    const auto found = stored.trials.find(trial.number);
    if (found == stored.trials.end() || found->second == kFails) continue;  // Mending a failure changes no result.
    const auto hash = hash_of_trial(subject, trial, batch, may_branch);
    if (hash && hash != found->second && (rows != nullptr || !stored.may_branch)) {
      const Batch again = rows != nullptr ? batch : Batch{batch[0].add(1), batch[1]};
      if (hash == hash_of_trial(subject, trial, again, may_branch)) return CodeChange::kBehaviour;
      may_branch = true;
    }
    if (std::exchange(has_measured, true) || stored.measures.empty()) continue;
    const std::vector<std::string> measures = measures_of(subject, trial, *rows);
    if (!are_close(measures, stored.measures) && are_close(measures, measures_of(subject, trial, *rows))) {
      return CodeChange::kBehaviour;
    }
  }
  const std::string source = subject.source();
  // No try can vouch for such an edit.
  if (may_branch && code_of(source) != code_of(stored.source)) return CodeChange::kBehaviour;
  const bool is_certain = stored.has_all_trials && !may_branch && subject.sweep.own_model->metrics.empty();
  return is_certain || source == stored.source ? CodeChange::kNone : CodeChange::kSource;
}

}  // namespace

void examine_model(Sweep& sweep, const Dataset& dataset) {
  OwnModel& model = *sweep.own_model;
  const Fold fold = dataset.fold(0);
  const std::vector<Trial> trials = search::typical_trials(sweep.search, kTrialsToTry);
  std::string first_failure;
  // Some code needs more than a few rows, and some just those of a batch.
  for (const auto [has_many_rows, has_fixed_rows] : {std::pair(false, false), {true, false}, {false, true}}) {
    model.has_fixed_rows = has_fixed_rows;
    for (auto trial = trials.begin(); trial != trials.end(); ++trial) {
      const int64_t batch_size = std::min(trial_settings(sweep, trial->params).batch_size, fold.train.size());
      const Subject subject{*model.code, sweep, dataset.shape(), kRowsToTry + (has_many_rows ? batch_size : 0)};
      try {
        const Batch batch = example_batch(fold.train, subject.rows, 0);
        warm_up(subject, *trial, batch);
        const fused::Outline first = fused::outline(subject.task(*trial), batch);
        model.scoring = scoring_of(subject, *trial, fold);
        Fingerprint made = fingerprint_of(subject, {trial, trials.end()}, first, fold.train);
        made.has_all_trials &= std::ssize(trials) < kTrialsToTry || made.trials.size() == 1;
        model.fingerprint = json(made).dump();
        return;
      } catch (const std::exception& error) {
        if (!first_failure.empty()) continue;
        first_failure = fmt::format("{}: {}", to_json(trial->params), fused::message_of(error));
      }
    }
  }
  throw InputError(fmt::format("{} fails in every trial that was tried, so nothing was stored.\nWith {}", model.name,
                               first_failure));
}

bool examine_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset) {
  OwnModel& model = *sweep.own_model;
  model.has_fixed_rows = stored.own_model->has_fixed_rows;
  const auto fingerprint = json::parse(stored.own_model->fingerprint).get<Fingerprint>();
  const Subject subject{*model.code, sweep, dataset.shape(), fingerprint.rows};
  const Fold fold = dataset.fold(0);
  const std::vector<Trial> trials = search::typical_trials(sweep.search, kTrialsToTry);
  const auto first =
      std::ranges::find_if(trials, [&](const Trial& one) { return fingerprint.trials.contains(one.number); });
  if (first == trials.end()) return false;
  bool may_branch = false;
  const auto hash = [&] {
    return hash_of_trial(subject, *first, example_batch(fold.train, subject.rows, 0), may_branch);
  };
  warm_up(subject, *first, example_batch(fold.train, subject.rows, 0));
  if (const auto found = hash(); found != fingerprint.trials.at(first->number) && found == hash()) return false;
  model.scoring = scoring_of(subject, *first, fold);
  // A script is loaded here but not run, so its globals may lead elsewhere.
  return stored.own_model->file.empty() || code_of(subject.source()) == code_of(fingerprint.source);
}

CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const Dataset& dataset) {
  if (stored.own_model->fingerprint == wanted.own_model->fingerprint) return CodeChange::kNone;
  const Rows rows = dataset.fold(0).train;
  return compare({*wanted.own_model->code, stored, dataset.shape()}, &rows);
}

CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const TaskShape& shape) {
  return compare({*wanted.own_model->code, stored, shape}, nullptr);
}

}  // namespace hfta::tuner
