#include "tuner/run/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include <ranges>
#include <span>
#include "fused/cpu/vector.h"
#include "storage/scores.h"
#include "tuner/checkpoint/safetensors.h"
#include "tuner/run/gauge.h"
#include "tuner/run/scoring.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;
using search::State;

// A run that has work left.
struct Active : JobSlot {
  int64_t slot = 0;
  int64_t best_epoch = 0;
  int64_t improved_epoch = 0;  // The last that set a record in the metric itself, not in the loss that breaks ties.
  std::vector<fused::NamedTensor> scored_weights;  // Empty while those are the latest, and may yet change.

  [[nodiscard]] bool has_work_left() const { return has_work(run, member.epochs); }

  void note_epoch(const storage::Objective& objective, int64_t epoch) {
    if (best_epoch > 0 && !storage::is_better_epoch(run, objective, epoch, best_epoch)) return;
    const std::vector<double>& curve = run.curves.at(objective.metric);
    if (best_epoch == 0 || curve[epoch - 1] != curve[best_epoch - 1]) improved_epoch = epoch;
    best_epoch = epoch;
  }
};

// A GPU copies many slots in the time of one, so they are asked for together.
std::vector<int64_t> slots_where(std::span<const Active> runs, const std::function<bool(const Active&)>& is_wanted) {
  std::vector<int64_t> slots;
  for (const Active& active : runs | std::views::filter(is_wanted)) slots.push_back(active.slot);
  return slots;
}

class Trainer {
 public:
  Trainer(const Problem& problem, Job job, JobSignals& signals, const std::function<void(Report)>& send)
      : problem_(problem),
        job_(std::move(job)),
        signals_(signals),
        send_(send),
        gauge_(problem.device(), std::ssize(job_.slots)),
        array_(job_.fuser->make_array(job_.recipes, job_.backend)),
        batches_(problem.batches(job_.feed)),
        validation_(problem.scoring_batches(problem.fold(job_.feed).validation)) {
    for (int64_t slot = 0; const JobSlot& entry : job_.slots) {
      if (has_work(entry.run, entry.member.epochs)) active_.push_back({entry, slot});
      ++slot;
    }
  }

  // Returns the last report, and sends the others.
  Report run() {
    send_({.array = job_.array, .kind = Report::Kind::kStarted, .notice = restore()});
    tell_if_too_wide_for_lanes();
    const std::chrono::duration<double> interval(problem_.sweep().checkpoints.interval);
    const int64_t steps_per_epoch = batches_.steps_per_epoch();
    Clock::time_point checkpointed = Clock::now();
    double since = training_clock(problem_.device());
    const auto count_time = [&] { signals_.training_seconds += training_clock(problem_.device()) - since; };

    while (!active_.empty()) {
      const bool stop = signals_.stop;
      if (stop || Clock::now() - checkpointed >= interval) {
        gauge_.pause();
        count_time();
        if (stop) return last(checkpoint(), Report::Kind::kStopped);
        send_(checkpoint());
        checkpointed = Clock::now();
        since = training_clock(problem_.device());
      }
      const Batch batch = batches_.at(steps_ / steps_per_epoch, steps_ % steps_per_epoch);
      gauge_.begin_step(batch[0].size(0));
      array_.train_step(batch);
      signals_.steps.fetch_add(1, std::memory_order_relaxed);
      if (++steps_ % steps_per_epoch == 0) {
        gauge_.pause();
        const std::vector<double> train_loss = array_.take_train_loss();
        std::vector<storage::Metrics> scores = score_array(problem_, job_.feed, array_, validation_, "val_");
        count_time();
        Report report = end_epoch(train_loss, std::move(scores));
        if (active_.empty()) return last(std::move(report), Report::Kind::kFinished);
        if (!report.updates.empty() || !report.notice.empty()) send_(std::move(report));
        since = training_clock(problem_.device());
      }
    }
    return last({.array = job_.array}, Report::Kind::kFinished);
  }

 private:
  // It was planned on another CPU: that of a cluster's login node, or the one before a resume.
  void tell_if_too_wide_for_lanes() const {
    const int64_t lanes = fused::cpu::lanes();
    if (job_.backend != fused::Backend::kLanes || std::ssize(job_.slots) <= lanes) return;
    send_({.array = job_.array,
           .notice = fmt::format("note: some arrays are too wide for the lane kernels of the CPU that trains them, "
                                 "which is slower. With --width {}, later ones will fit.",
                                 lanes)});
  }

  // Puts every run where its checkpoint left it. Training is repeatable, so a lost file costs only time: all the runs
  // start again. Returns a notice of that, or nothing.
  std::string restore() {
    for (const Active& active : active_) stored_steps_ = std::max(stored_steps_, active.run.steps);
    if (stored_steps_ == 0) return "";
    std::vector<Snapshot> snapshots;
    try {
      for (const Active& active : active_) {
        if (active.run.steps != stored_steps_) {
          throw CheckpointError(
              fmt::format("trial {} has no checkpoint at step {}.", active.member.trial, stored_steps_));
        }
        snapshots.push_back(read_snapshot(job_.checkpoint_folder / active.run.checkpoint));
      }
    } catch (const CheckpointError& error) {
      for (Active& active : active_) active.run = {};
      return fmt::format("warning: {}\nIts array trains again from the first epoch.", describe(error));
    }
    std::vector<fused::TrialState> states;
    for (size_t i = 0; Active& active : active_) {
      const Snapshot& snapshot = snapshots[i++];
      states.push_back(snapshot.state());
      if (!snapshot.latest.empty()) active.scored_weights = snapshot.weights;
      for (int64_t epoch = 1; epoch <= active.run.epochs(); ++epoch) active.note_epoch(job_.objective, epoch);
    }
    array_.set_states(slots_where(active_, [](const Active&) { return true; }), states);
    steps_ = stored_steps_;
    return "";
  }

  Report last(Report report, Report::Kind kind) {
    report.kind = kind;
    report.usage = gauge_.finish();
    return report;
  }

  Report checkpoint() {
    Report report{.array = job_.array};
    if (steps_ > stored_steps_) {  // A run that started again must not take back epochs that search has seen.
      report.updates = updates(active_);
      stored_steps_ = steps_;
    }
    return report;
  }

  Report end_epoch(const std::vector<double>& train_loss, std::vector<storage::Metrics> scores) {
    signals_.epochs += std::ssize(active_);
    for (Active& active : active_) {
      storage::Metrics& metrics = scores[active.slot];
      metrics["train_loss"] = train_loss[active.slot];
      record(active, metrics);
    }
    copy_scored_weights();
    const auto leaving = std::ranges::stable_partition(active_, &Active::has_work_left);
    Report report{.array = job_.array, .updates = updates(leaving)};
    active_.erase(leaving.begin(), leaving.end());
    if (const std::string reason = array_.why_eager(); !reason.empty() && !std::exchange(told_why_eager_, true)) {
      report.notice = "note: some arrays run without CUDA graphs, which is slower: " + reason;
    }
    return report;
  }

  void record(Active& active, const storage::Metrics& metrics) const {
    for (const auto& [name, value] : metrics) active.run.curves[name].push_back(value);
    if (!std::isfinite(metrics.at("train_loss")) || !std::isfinite(metrics.at("val_loss"))) {
      active.run.state = State::kDiverged;
      return;
    }
    const int64_t epoch = active.run.epochs();
    active.note_epoch(job_.objective, epoch);
    const std::optional<int64_t>& patience = problem_.sweep().patience;
    if (epoch >= active.max_epochs || (patience && epoch - active.improved_epoch >= *patience)) {
      active.run.state = State::kComplete;
    }
  }

  // Of the runs whose score is the epoch that just ended: one that is the best so far, or else a run's last.
  void copy_scored_weights() {
    const auto is_scored_now = [&](const Active& active) {
      return job_.objective.best_epoch ? active.best_epoch == active.run.epochs()
                                       : active.run.state == State::kComplete;
    };
    for (Active& active : active_ | std::views::filter(is_scored_now)) active.scored_weights.clear();
    std::vector<std::vector<fused::NamedTensor>> copies = array_.weights(slots_where(active_, is_scored_now));
    for (size_t i = 0; Active& active : active_ | std::views::filter(is_scored_now)) {
      active.scored_weights = std::move(copies[i++]);
    }
  }

  [[nodiscard]] std::vector<RunUpdate> updates(std::span<const Active> runs) const {
    if (runs.empty()) return {};
    const auto is_live = [](const Active& active) { return search::is_live(active.run.state); };
    std::vector<fused::TrialState> states = array_.states(slots_where(runs, is_live));
    std::vector<RunUpdate> all;
    for (size_t i = 0; const Active& active : runs) {
      RunUpdate& update = all.emplace_back(RunUpdate{.member = active.member, .run = active.run});
      update.run.steps = steps_;
      if (active.run.state == State::kDiverged) continue;
      Snapshot& snapshot = update.snapshot.emplace(Snapshot{.weights = active.scored_weights});
      if (!is_live(active)) continue;
      update.run.state = State::kRunning;
      fused::TrialState& state = states[i++];
      (snapshot.weights.empty() ? snapshot.weights : snapshot.latest) = std::move(state.weights);
      snapshot.training = std::move(state.training);
    }
    return all;
  }

  const Problem& problem_;
  Job job_;
  JobSignals& signals_;
  const std::function<void(Report)>& send_;
  Gauge gauge_;
  fused::Array array_;
  TrainingBatches batches_;
  EvaluationBatches validation_;
  std::vector<Active> active_;
  bool told_why_eager_ = false;
  int64_t steps_ = 0;
  int64_t stored_steps_ = 0;  // Of the last checkpoint.
};

}  // namespace

Report train_array(const Problem& problem, Job job, JobSignals& signals, const std::function<void(Report)>& send) {
  return Trainer(problem, std::move(job), signals, send).run();
}

}  // namespace hfta::tuner
