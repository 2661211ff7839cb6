#include "tuner/study/refit.h"

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "common/spelling.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/report/json_values.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {
namespace {

bool needs_validation(const Sweep& sweep, const search::Params& params) {
  return trial_settings(sweep, params).schedule == "plateau";
}

// Each slot's weights after its own number of epochs.
std::vector<std::optional<TensorFile>> train_slots(fused::Array& array, BatchSource& batches,
                                                   std::vector<int64_t> epochs) {
  std::vector<std::optional<TensorFile>> files(epochs.size());
  for (int64_t epoch = 0; epoch < std::ranges::max(epochs); ++epoch) {
    show_status(fmt::format("Training on all the rows: epoch {} of {}", epoch + 1, std::ranges::max(epochs)));
    for (int64_t step = 0; step < batches.steps_per_epoch(); ++step) {
      if (interrupt_signal() != 0) throw RefitInterrupted();
      array.train_step(batches.at(epoch, step));
    }
    const std::vector<double> losses = array.take_train_loss();
    for (int64_t slot = 0; slot < array.width(); ++slot) {
      if (!std::isfinite(losses[slot])) epochs[slot] = 0;
      if (epoch < epochs[slot]) array.end_epoch(slot, {{"train_loss", losses[slot]}});
      if (epoch + 1 != epochs[slot]) continue;
      TensorFile& file = files[slot].emplace();
      for (const auto& [name, tensor] : array.weights(slot)) file.tensors[name] = tensor;
    }
  }
  return files;
}

}  // namespace

int64_t refit_epochs(const search::Trial& trial, const storage::Summary& summary) {
  const std::vector<int64_t>& scored = summary.scored_epochs;
  if (!search::has_result(trial) || scored.empty()) {
    throw InputError(
        fmt::format("trial {} has no score, so it is not known how long to train it: its state is {}.\n"
                    "Choose another trial.",
                    trial.number, search::to_text(trial.state)));
  }
  return std::llround(std::reduce(scored.begin(), scored.end(), 0.0) / static_cast<double>(scored.size()));
}

std::vector<std::optional<TensorFile>> refit(Sweep sweep, std::span<const Refit> trials, const Dataset& table,
                                             const RunOptions& options, const Machine& machine) {
  for (const Refit& trial : trials) sweep.repeats = std::max(sweep.repeats, trial.repeat + 1);
  Problem problem(sweep, table.unsplit(), options, machine);
  const c10::DeviceGuard guard(problem.device());
  const auto clear = c10::make_scope_exit(clear_status);
  std::map<Feed, std::vector<size_t>> by_feed;
  for (size_t i = 0; i < trials.size(); ++i) {
    if (!needs_validation(sweep, trials[i].params)) by_feed[problem.feed(trials[i].params, 0)].push_back(i);
  }
  std::vector<std::optional<TensorFile>> files(trials.size());
  for (auto& [feed, indices] : by_feed) {
    std::ranges::stable_sort(indices, {},
                             [&](size_t i) { return trials[i].epochs; });  // An array trains as long as its longest.
    std::vector<fused::Recipe> recipes;
    for (const size_t i : indices) recipes.push_back(problem.recipe(trials[i].params, trials[i].repeat));
    const std::shared_ptr<fused::Fuser> fuser = problem.fuser(feed, problem.fold(feed).validation);
    for (const fused::ArrayPlan& plan : fuser->plan(recipes)) {
      std::vector<fused::Recipe> members;
      std::vector<int64_t> epochs;
      for (const auto member : plan.members) {
        members.push_back(recipes[member]);
        epochs.push_back(trials[indices[member]].epochs);
      }
      fused::Array array = fuser->make_array(members, plan.backend);
      for (size_t slot = 0; std::optional<TensorFile>& file : train_slots(array, *problem.batches(feed), epochs)) {
        if (file) file->metadata["preprocessing"] = problem.fold(feed).preprocessing;
        files[indices[plan.members[slot++]]] = std::move(file);
      }
    }
  }
  return files;
}

TensorFile refit(const Sweep& sweep, const search::Params& params, int64_t epochs, const Dataset& table) {
  if (needs_validation(sweep, params)) {
    throw InputError("a schedule on a plateau needs validation rows, so the trial cannot train on all.\nLeave out " +
                     spell("refit") + ".");
  }
  const std::array trials = {Refit{params, epochs}};
  if (std::optional<TensorFile> file = refit(sweep, trials, table, {.device = "cpu"}).front()) return *std::move(file);
  throw std::runtime_error(
      fmt::format("on all the rows, the model diverged.\nLeave out {}, or choose another trial.", spell("refit")));
}

TrainedModel refitted_model(const Sweep& sweep, const TrainedModel& scored, int64_t number, int64_t epochs,
                            TensorFile file) {
  file.metadata["model"] = scored.file.metadata.at("model");
  // With no scores, since these weights have seen every row.
  file.metadata["trial"] = dump({{"sweep", sweep.name}, {"number", number}, {"refit_epochs", epochs}});
  return {.params = scored.params, .file = std::move(file)};
}

}  // namespace hfta::tuner
