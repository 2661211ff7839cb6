// `train` of job.h.
#include <c10/core/DeviceGuard.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ranges>
#include <span>
#include <utility>

#include "common/spelling.h"
#include "fused/core/allocator.h"
#include "fused/core/errors.h"
#include "fused/registry.h"
#include "storage/scores.h"
#include "tuner/base/safetensors.h"
#include "tuner/train/device_fault.h"
#include "tuner/train/gauge.h"
#include "tuner/train/gpu_share.h"
#include "tuner/train/job.h"
#include "tuner/train/scoring.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;
using search::State;

// A run that has work left.
struct Active {
  storage::Member member;
  storage::Run run;
  int64_t max_epochs = 0;
  int64_t slot = 0;
  int64_t best_epoch = 0;
  int64_t improved_epoch = 0;  // The last that set a record in the metric itself, not in the loss that breaks ties.

  [[nodiscard]] bool has_work_left() const { return has_work(run, member.epochs); }

  [[nodiscard]] bool is_live() const { return search::is_live(run.state); }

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

std::vector<Active> runs_where(std::span<const Active> runs, const std::function<bool(const Active&)>& is_wanted) {
  std::vector<Active> wanted;
  std::ranges::copy_if(runs, std::back_inserter(wanted), is_wanted);
  return wanted;
}

class Trainer {
 public:
  Trainer(const Problem& problem, Job job, JobSignals& signals, GpuShare& share,
          const std::function<void(Report)>& send)
      : problem_(problem),
        job_(std::move(job)),
        signals_(signals),
        share_(share),
        send_(send),
        gauge_(problem.device(), std::ssize(job_.slots), job_.shares_gpu && signals.jobs_at_once > 1),
        array_(restored_array()),
        batches_(problem.batches(job_.feed)),
        validation_(problem.scoring_batches(job_.feed, problem.fold(job_.feed).validation)) {
    for (int64_t slot = 0; slot < array_.width(); ++slot) {
      if (std::ranges::count(active_, slot, &Active::slot) == 0) array_.retire(slot);
    }
  }

  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() { share_.finish(); }

  // Returns the last report, and sends the others.
  Report run() {
    send_({.array = job_.array, .kind = Report::Kind::kStarted, .notice = lost_checkpoint_notice_});
    if (!array_.why_unfused().empty()) send_({.array = job_.array, .notice = unfused_notice(array_.why_unfused())});
    tell_if_too_wide_for_lanes();
    const std::chrono::duration<double> interval(problem_.sweep().checkpoints.interval);
    const int64_t steps_per_epoch = batches_->steps_per_epoch();
    Clock::time_point checkpointed = Clock::now();
    double since = training_clock(problem_.device());
    const auto count_time = [&] {
      const auto sharers = static_cast<double>(job_.shares_gpu ? signals_.jobs_at_once.load() : 1);
      signals_.training_seconds += (training_clock(problem_.device()) - since) / sharers;
    };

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
      const Batch batch = batches_->at(steps_ / steps_per_epoch, steps_ % steps_per_epoch);
      gauge_.begin_step(batch[0].size(0));
      array_.set_threads(signals_.threads_per_job);
      array_.train_step(batch);
      share_.pace();
      signals_.steps.fetch_add(1, std::memory_order_relaxed);
      if (++steps_ % steps_per_epoch == 0) {
        gauge_.pause();
        share_.catch_up();
        // First, so that a GPU has its work before the host waits.
        std::vector<storage::Metrics> scores = score_array(problem_, job_.feed, array_, *validation_, "val_");
        const std::vector<double> train_loss = array_.take_train_loss();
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
  // An array may have been planned on a CPU with more lanes: that of a cluster's login node, or the one before a
  // resume.
  void tell_if_too_wide_for_lanes() const {
    const int64_t lanes = fused::largest_pack(job_.backend);
    if (lanes == 0 || std::ssize(job_.slots) <= lanes) return;
    send_({.array = job_.array,
           .notice = fmt::format("note: some arrays are too wide for the lane kernels of the CPU that trains them, "
                                 "which is slower. With {}, later ones will fit.",
                                 spell("width", std::to_string(lanes)))});
  }

  // Training is repeatable, so a lost file costs only time: all the runs start again, and there are no snapshots.
  std::vector<Snapshot> take_snapshots() {
    for (const Active& active : active_) stored_steps_ = std::max(stored_steps_, active.run.steps);
    if (stored_steps_ == 0) return {};
    try {
      std::vector<Snapshot> snapshots;
      for (const Active& active : active_) {
        if (active.run.steps != stored_steps_) {
          throw CheckpointError(
              fmt::format("trial {} has no checkpoint at step {}.", active.member.trial, stored_steps_));
        }
        std::optional<Snapshot> at_hand = std::exchange(job_.slots[active.slot].unsaved, std::nullopt);
        if (auto resident = problem_.resident_states().take({active.member.trial, active.member.run, stored_steps_})) {
          at_hand = std::move(resident);
        }
        snapshots.push_back(at_hand ? *std::move(at_hand)
                                    : read_snapshot(job_.checkpoint_folder / active.run.checkpoint));
      }
      return snapshots;
    } catch (const CheckpointError& error) {
      for (Active& active : active_) active.run = {};
      lost_checkpoint_notice_ =
          fmt::format("warning: {}\nIts array trains again from the first epoch.", describe(error));
      return {};
    }
  }

  // With every run where its checkpoint left it.
  fused::Array restored_array() {
    for (int64_t slot = 0; const JobSlot& entry : job_.slots) {
      if (has_work(entry.run, entry.member.epochs))
        active_.push_back({entry.member, entry.run, entry.max_epochs, slot});
      ++slot;
    }
    const std::vector<Snapshot> snapshots = take_snapshots();
    if (snapshots.empty()) return job_.fuser->make_array(job_.recipes, job_.backend);

    std::vector<fused::TrialState> states;
    std::vector<std::vector<fused::NamedTensor>> best;
    for (size_t i = 0; Active& active : active_) {
      const Snapshot& snapshot = snapshots[i++];
      for (int64_t epoch = 1; epoch <= active.run.epochs(); ++epoch) active.note_epoch(job_.objective, epoch);
      states.push_back(snapshot.state());
      if (has_best(active)) best.push_back(snapshot.weights);
    }
    const std::vector<int64_t> slots = slots_where(active_, [](const Active&) { return true; });
    fused::Array array = job_.fuser->make_array(job_.recipes, job_.backend, slots);
    array.set_states(slots, states);
    array.set_best_weights(slots_where(active_, std::bind_front(&Trainer::has_best, this)), best);
    share_.finish();  // The snapshots may be on the device.
    steps_ = stored_steps_;
    return array;
  }

  // Whether its score belongs to the array's best weights, and not to the latest.
  [[nodiscard]] bool has_best(const Active& active) const { return job_.objective.best_epoch && active.best_epoch > 0; }

  Report last(Report report, Report::Kind kind) {
    report.kind = kind;
    report.usage = gauge_.finish();
    return report;
  }

  Report checkpoint() {
    Report report{.array = job_.array};
    if (steps_ > stored_steps_) {  // A run that restarted must not replace its stored epochs with fewer.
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
      if (active.is_live()) array_.end_epoch(active.slot, metrics);
    }
    if (job_.objective.best_epoch) {
      array_.keep_as_best(slots_where(active_, [](const Active& one) { return one.best_epoch == one.run.epochs(); }));
    }
    const auto leaving = std::ranges::stable_partition(active_, &Active::has_work_left);
    Report report{.array = job_.array, .updates = updates(leaving)};
    leave_on_device(leaving, report.updates);
    for (const Active& active : leaving) array_.retire(active.slot);
    active_.erase(leaving.begin(), leaving.end());
    if (const std::string reason = array_.why_eager(); !reason.empty() && !std::exchange(told_why_eager_, true)) {
      report.notice = "note: some arrays run without CUDA graphs, which is slower: " + reason;
    }
    const int64_t detours = array_.detours() - std::exchange(detours_, array_.detours());
    if (4 * detours > (batches_->steps_per_epoch() + validation_->steps_per_epoch()) * array_.width() &&
        !std::exchange(told_of_detours_, true)) {
      report.notice =
          "note: many passes go trial by trial, which is slower: their batches have rare shapes, or the model takes "
          "branches that were not recorded. Padding to a multiple of 8 gives fewer shapes.";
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

  // One for each run. None of them may have diverged.
  [[nodiscard]] std::vector<Snapshot> snapshots_of(std::span<const Active> runs, fused::CopyTo where) const {
    const auto needs_only_weights = [&](const Active& active) { return !active.is_live() && !has_best(active); };
    auto best = array_.best_weights(slots_where(runs, std::bind_front(&Trainer::has_best, this)), where);
    auto weights = array_.weights(slots_where(runs, needs_only_weights), where);
    auto states = array_.states(slots_where(runs, &Active::is_live), where);
    auto next_best = best.begin(), next_weights = weights.begin();
    auto next_state = states.begin();
    std::vector<Snapshot> snapshots;
    for (const Active& active : runs) {
      Snapshot& snapshot = snapshots.emplace_back();
      if (has_best(active)) snapshot.weights = std::move(*next_best++);
      if (needs_only_weights(active)) snapshot.weights = std::move(*next_weights++);
      if (!active.is_live()) continue;
      (has_best(active) ? snapshot.latest : snapshot.weights) = std::move(next_state->weights);
      snapshot.training = std::move(next_state++->training);
    }
    return snapshots;
  }

  [[nodiscard]] std::vector<RunUpdate> updates(std::span<const Active> runs) const {
    const auto has_snapshot = [](const Active& active) { return active.run.state != State::kDiverged; };
    std::vector<Snapshot> snapshots = snapshots_of(runs_where(runs, has_snapshot), fused::CopyTo::kHost);
    std::vector<RunUpdate> all;
    for (auto next = snapshots.begin(); const Active& active : runs) {
      RunUpdate& update = all.emplace_back(RunUpdate{.member = active.member, .run = active.run});
      update.run.steps = steps_;
      if (active.is_live()) update.run.state = State::kRunning;
      if (has_snapshot(active)) update.snapshot = std::move(*next++);
    }
    return all;
  }

  // Caches the state of the leaving runs that wait at a rung. `reported` has their copies on the host.
  void leave_on_device(std::span<const Active> leaving, std::span<const RunUpdate> reported) const {
    int64_t bytes = 0;
    for (const RunUpdate& update : reported) bytes += search::is_live(update.run.state) ? update.snapshot->bytes() : 0;
    if (bytes == 0 || !problem_.resident_states().make_room(bytes)) return;
    const std::vector<Active> waiting = runs_where(leaving, &Active::is_live);
    try {
      ResidentStates::Group group;
      for (auto next = waiting.begin(); Snapshot& snapshot : snapshots_of(waiting, fused::CopyTo::kDevice)) {
        group[{next->member.trial, next->member.run, steps_}] = std::move(snapshot);
        ++next;
      }
      share_.finish();  // Another stream may read them.
      problem_.resident_states().add(std::move(group), bytes);
    } catch (const std::exception& error) {
      if (!fused::is_out_of_memory(error)) throw;
    }
  }

  const Problem& problem_;
  Job job_;
  JobSignals& signals_;
  GpuShare& share_;
  const std::function<void(Report)>& send_;
  std::vector<Active> active_;
  std::string lost_checkpoint_notice_;
  bool told_why_eager_ = false;
  bool told_of_detours_ = false;
  int64_t detours_ = 0;  // Up to the last epoch's end.
  int64_t steps_ = 0;
  int64_t stored_steps_ = 0;  // Of the last checkpoint.
  Gauge gauge_;
  fused::Array array_;  // Making it fills in those above.
  std::unique_ptr<BatchSource> batches_;
  std::unique_ptr<BatchSource> validation_;
};

constexpr int64_t kLeastHostRoom = int64_t{16} << 20;

// The array that threw is gone.
void note_failure(Report& report, const std::exception& error, const Problem& problem) {
  report.failure = describe(error);
  if (const std::string lasting = lasting_error(problem.device()); !lasting.empty()) {
    report.kind = Report::Kind::kDeviceLost;
    report.failure = lasting;
  } else if (!fused::is_out_of_memory(error)) {
    report.kind = Report::Kind::kFailed;
    if (dynamic_cast<const LoaderError*>(&error) != nullptr) report.fatal = error.what();
  } else if (problem.resident_states().clear()) {
    report.kind = Report::Kind::kCrowdedOut;
  } else {
    report.kind = Report::Kind::kOutOfMemory;
    if (fused::host_room() >= kLeastHostRoom) return;
    report.fatal =
        "the program, its data and the sweep's results fill the host's memory, and leave none to train in. Raise " +
        spell("memory") + ".";
  }
}

}  // namespace

void train(const Problem& problem, Job job, JobSignals& signals, const std::function<void(Report)>& send) {
  Report last{.array = job.array, .kind = Report::Kind::kStopped};
  try {
    const c10::DeviceGuard guard(problem.device());
    GpuShare share(problem.device(), job.shares_gpu, signals);
    if (!signals.stop) last = Trainer(problem, std::move(job), signals, share, send).run();
  } catch (const std::exception& error) {
    std::unique_lock lock(signals.gpu_mutex, std::defer_lock);
    if (!problem.device().is_cpu()) lock.lock();
    note_failure(last, error, problem);
  }
  send(std::move(last));
}

}  // namespace hfta::tuner
