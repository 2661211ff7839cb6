#include "tuner/coordinate/ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "storage/scores.h"
#include "tuner/base/console.h"
#include "tuner/base/numbers.h"
#include "tuner/coordinate/pending_files.h"
#include "tuner/data/image/mapped_file.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;
using search::State;

bool can_win(State state) { return state == State::kComplete || state == State::kPruned; }

// The number of leading epochs in which both have the same metrics.
int64_t common_epochs(const storage::Run& before, const storage::Run& after) {
  int64_t common = std::min(before.epochs(), after.epochs());
  if (common == 0) return 0;
  for (const auto& [name, curve] : before.curves) {
    common = std::min<int64_t>(common, std::ranges::mismatch(curve, after.curves.at(name)).in1 - curve.begin());
  }
  return common;
}

// The state of a trial none of whose runs has work left.
State joint_state(const std::vector<storage::Run>& runs) {
  const auto count = [&](State state) { return std::ranges::count(runs, state, &storage::Run::state); };
  if (count(State::kFail) > 0) return State::kFail;
  if (count(State::kDiverged) > 0) return State::kDiverged;
  return count(State::kComplete) == std::ssize(runs) ? State::kComplete : State::kRunning;
}

}  // namespace

Ledger::Ledger(const storage::Database& database, storage::Writer& writer, int64_t keep)
    : writer_(writer),
      keep_(keep),
      results_(database.results(writer.sweep_id())),
      folder_(database.checkpoint_folder(results_.sweep)),
      stored_trials_(std::ssize(results_.trials)) {
  for (const storage::Array& array : database.arrays(writer.sweep_id(), storage::Database::Arrays::kUnfinished)) {
    open_arrays_.emplace(array.number, array);
  }
  remove_orphans();
  std::vector<int64_t> ended;
  for (const search::Trial& trial : results_.trials) {
    if (!search::is_live(trial.state)) ended.push_back(trial.number);
  }
  ended_ = std::ssize(ended);
  keep_best_of(std::move(ended));
}

const search::Trial* Ledger::leader() const { return best_.empty() ? nullptr : &results_.trials[best_.front()]; }

std::vector<storage::Array> Ledger::new_arrays() const {
  std::vector<storage::Array> arrays = new_arrays_;
  for (int64_t number = writer_.next_array_number(); storage::Array& array : arrays) array.number = number++;
  return arrays;
}

std::optional<Snapshot> Ledger::unsaved_snapshot(const storage::Member& member) const {
  const auto change = changed_runs_.find({member.trial, member.run});
  return change == changed_runs_.end() ? std::nullopt : change->second.snapshot;
}

void Ledger::listen(EpochListener listener) {
  listener_ = std::move(listener);
  for (const search::Trial& trial : results_.trials) told_epochs_[trial.number] = std::ssize(trial.scores);
}

void Ledger::tell_epochs(int64_t number) {
  const search::Trial& trial = results_.trials[number];
  for (int64_t& told = told_epochs_[number]; told < std::ssize(trial.scores); ++told) {
    listener_(trial, told + 1, storage::metrics_at(results_.runs[number], told + 1));
  }
}

void Ledger::add(search::Trial trial) {
  changed_trials_.insert(trial.number);
  results_.trials.push_back(std::move(trial));
  results_.runs.emplace_back(results_.sweep.runs_per_trial());
}

void Ledger::start(int64_t number) {
  if (results_.trials[number].state != State::kWaiting) return;
  results_.trials[number].state = State::kRunning;
  changed_trials_.insert(number);
}

void Ledger::prune(int64_t number) { end(number, State::kPruned); }

void Ledger::reset(int64_t number) {
  for (int64_t run = 0; run < results_.sweep.runs_per_trial(); ++run) {
    drop_checkpoint({number, run});
    change_run({number, run}).unchanged_epochs = 0;
    results_.runs[number][run] = {};
  }
  search::Trial& trial = results_.trials[number];
  if (!search::is_live(trial.state)) --ended_;
  trial.state = State::kWaiting;
  trial.scores.clear();
  changed_trials_.insert(number);
}

void Ledger::update(RunUpdate update) {
  const auto [number, index, until_epoch] = update.member;
  std::vector<storage::Run>& runs = results_.runs[number];
  drop_checkpoint({number, index});
  RunChange& change = change_run({number, index});
  change.unchanged_epochs = std::min(change.unchanged_epochs, common_epochs(runs[index], update.run));
  change.snapshot = std::move(update.snapshot);
  runs[index] = std::move(update.run);
  runs[index].checkpoint.clear();

  start(number);
  changed_trials_.insert(number);
  results_.trials[number].scores = storage::scores(runs, results_.sweep.objective);
  if (std::ranges::any_of(runs, [&](const storage::Run& run) { return has_work(run, update.member.epochs); })) return;
  if (const State state = joint_state(runs); !search::is_live(state)) end(number, state);
}

void Ledger::set_test_metrics(int64_t number, int64_t run, storage::Metrics metrics) {
  change_run({number, run});
  results_.runs[number][run].test = std::move(metrics);
}

void Ledger::set_conclusion(storage::Conclusion conclusion, std::optional<TensorFile> model) {
  storage::Conclusion& stored = results_.sweep.conclusion;
  if (!stored.model_file.empty()) obsolete_files_.insert(stored.model_file);
  stored = std::move(conclusion);
  new_model_ = std::move(model);
  has_new_conclusion_ = true;
}

void Ledger::note_usage(int64_t number, const storage::Usage& usage) {
  storage::Array& array = open_arrays_.at(number);
  if (usage.throughput) array.usage.throughput = usage.throughput;
  if (usage.utilisation) array.usage.utilisation = usage.utilisation;
  array.usage.peak_bytes = std::max(array.usage.peak_bytes, usage.peak_bytes);
  changed_arrays_[number] = array;
}

void Ledger::note_time(int64_t number, double seconds) {
  storage::Array& array = open_arrays_.at(number);
  if (!array.started) array.started = seconds;
  array.ended = seconds;
  changed_arrays_[number] = array;
}

void Ledger::finish_array(int64_t number, std::string failure) {
  storage::Array& array = changed_arrays_[number] = std::move(open_arrays_.extract(number).mapped());
  array.finished = true;
  array.failure = std::move(failure);
}

Ledger::Committed Ledger::commit(double seconds, bool finished) {
  check_mapped_files();
  writer_.check_can_store();
  Committed committed{.ended = std::exchange(newly_ended_, {})};
  keep_best_of(committed.ended);
  DurableFiles files(folder_);
  std::set<std::string> pending = add_checkpoints(files);
  pending.insert(obsolete_files_.begin(), obsolete_files_.end());
  if (!pending.empty()) note_pending_files(folder_, results_.sweep.seconds, seconds, pending);
  files.commit();
  writer_.transaction([&] {
    for (; stored_trials_ < std::ssize(results_.trials); ++stored_trials_) {
      writer_.add_trial(results_.trials[stored_trials_]);
    }
    for (const int64_t number : changed_trials_) writer_.update_trial(results_.trials[number]);
    for (const auto& [id, change] : changed_runs_) {
      writer_.put_run(id.first, id.second, results_.runs[id.first][id.second], change.unchanged_epochs);
    }
    for (const auto& [number, array] : changed_arrays_) writer_.update_array(array);
    for (storage::Array& array : new_arrays_) array.number = writer_.add_array(array);
    if (std::exchange(has_new_conclusion_, false)) writer_.update_conclusion(results_.sweep.conclusion);
    writer_.update_progress(seconds, finished);
  });
  results_.sweep.seconds = seconds;
  results_.sweep.finished = finished;
  ended_ += std::ssize(committed.ended);
  for (const storage::Array& array : std::exchange(new_arrays_, {})) {
    committed.arrays.push_back(array.number);
    open_arrays_.emplace(array.number, array);
  }
  for (const int64_t number : std::exchange(changed_trials_, {})) {
    if (listener_) tell_epochs(number);
  }
  changed_runs_.clear();
  changed_arrays_.clear();

  std::error_code ignored;
  for (const fs::path name : std::exchange(obsolete_files_, {})) fs::remove(folder_ / name.filename(), ignored);
  if (!pending.empty()) forget_pending_files(folder_);
  return committed;
}

Ledger::RunChange& Ledger::change_run(const RunId& id) {
  return changed_runs_.try_emplace(id, RunChange{.unchanged_epochs = results_.runs[id.first][id.second].epochs()})
      .first->second;
}

void Ledger::end(int64_t number, State state) {
  results_.trials[number].state = state;
  changed_trials_.insert(number);
  newly_ended_.push_back(number);
}

void Ledger::drop_checkpoint(const RunId& id) {
  if (const auto change = changed_runs_.find(id); change != changed_runs_.end()) change->second.snapshot.reset();
  std::string& name = results_.runs[id.first][id.second].checkpoint;
  if (name.empty()) return;
  change_run(id);
  obsolete_files_.insert(std::exchange(name, ""));
}

// A trial that has ended never changes, so one that falls out of the best few can never return to them.
void Ledger::keep_best_of(std::vector<int64_t> ended) {
  if (ended.empty()) return;
  ended.insert(ended.end(), best_.begin(), best_.end());
  std::vector<search::Trial> trials;
  trials.reserve(ended.size());
  for (const int64_t number : ended) {
    const search::Trial& trial = results_.trials[number];
    trials.push_back({.number = number, .state = trial.state, .max_epochs = trial.max_epochs, .scores = trial.scores});
  }
  // If all keep their weights, only the leader's place matters, and a commit need not rank the whole sweep.
  const int64_t followed = keep_ == std::numeric_limits<int64_t>::max() ? 1 : std::max<int64_t>(keep_, 1);
  best_.clear();
  for (const size_t index : search::rank(trials, results_.sweep.objective.goal)) {
    const search::Trial& trial = trials[index];
    const bool keeps_weights = can_win(trial.state) && std::ssize(best_) < keep_;
    if (can_win(trial.state) && std::ssize(best_) < followed) best_.push_back(trial.number);
    if (keeps_weights) continue;
    for (int64_t run = 0; run < results_.sweep.runs_per_trial(); ++run) drop_checkpoint({trial.number, run});
  }
}

void Ledger::remove_orphans() const {
  std::set<std::string> needed = {results_.sweep.conclusion.model_file};
  for (const std::vector<storage::Run>& runs : results_.runs) {
    for (const storage::Run& run : runs) needed.insert(run.checkpoint);
  }
  const std::set<std::string> pending = pending_files(folder_, results_.sweep.seconds);
  int64_t unknown = 0;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    if (needed.contains(path.filename())) continue;
    if (pending.contains(path.filename()) || is_temporary_file(path)) {
      fs::remove(path, ignored);
    } else if (path.extension() == ".safetensors") {
      ++unknown;
    }
  }
  forget_pending_files(folder_);
  if (unknown == 0) return;
  say(fmt::format("note: {} has {} that this database does not know, and that another copy of it may need. They stay.",
                  folder_.string(), counted(unknown, "checkpoint")));
}

// The step is part of the name, so a new checkpoint never overwrites the one that the database points at. A suffix
// keeps it from overwriting a file that another copy of the database may need.
std::set<std::string> Ledger::add_checkpoints(DurableFiles& files) {
  std::set<std::string> names;
  for (auto& [id, change] : changed_runs_) {
    if (!change.snapshot) continue;
    if (!search::is_live(results_.trials[id.first].state))
      change.snapshot = Snapshot{.weights = change.snapshot->weights};
    storage::Run& run = results_.runs[id.first][id.second];
    const std::string stem = fmt::format("trial{}-run{}-step{}", id.first, id.second, run.steps);
    run.checkpoint = stem + ".safetensors";
    for (int64_t copy = 2; obsolete_files_.erase(run.checkpoint) == 0 && fs::exists(folder_ / run.checkpoint); ++copy) {
      run.checkpoint = fmt::format("{}-{}.safetensors", stem, copy);
    }
    add_safetensors(files, folder_ / run.checkpoint, to_file(*change.snapshot));
    names.insert(run.checkpoint);
  }
  if (const std::optional<TensorFile> model = std::exchange(new_model_, {})) {
    std::string& name = results_.sweep.conclusion.model_file = "ensemble.safetensors";
    for (int64_t copy = 2; fs::exists(folder_ / name); ++copy) name = fmt::format("ensemble-{}.safetensors", copy);
    add_safetensors(files, folder_ / name, *model);
    names.insert(name);
  }
  return names;
}

}  // namespace hfta::tuner
