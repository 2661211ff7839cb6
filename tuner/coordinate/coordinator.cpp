#include "tuner/coordinate/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "common/spelling.h"
#include "storage/scores.h"
#include "tuner/base/console.h"
#include "tuner/base/interrupt.h"
#include "tuner/coordinate/planner.h"
#include "tuner/coordinate/progress.h"
#include "tuner/coordinate/wave_planner.h"
#include "tuner/coordinate/winner.h"
#include "tuner/train/device_fault.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;

// Reports gather this long before a commit. The disk is waited for less often, and most trials that a rung prunes are
// pruned before their checkpoints would have been written.
constexpr double kCommitSeconds = 1;
constexpr size_t kMostNotices = 12;

class Coordinator {
 public:
  Coordinator(Problem& problem, Ledger& ledger, search::Scheduler& scheduler, Executor& executor,
              Clock::time_point start)
      : problem_(problem),
        sweep_(problem.sweep()),
        ledger_(ledger),
        results_(ledger.results()),
        scheduler_(scheduler),
        planner_(problem),
        progress_(sweep_, ledger),
        start_(start),
        earlier_seconds_(results_.sweep.seconds),
        executor_(executor) {}

  TrainingStats run() {
    for (const search::Trial& trial : results_.trials) {
      if (search::is_live(trial.state) && !trial.scores.empty()) trained_earlier_.insert(trial.number);
    }
    for (const auto& [number, array] : std::map(ledger_.open_arrays())) {
      if (array.device != planner_.device()) ledger_.finish_array(number);
    }
    // One of these may have broken the GPU last time, and can be blamed only if it has it to itself.
    const Job::Priority priority = problem_.device().is_cpu() ? Job::Priority::kNormal : Job::Priority::kExclusive;
    for (const auto& [number, array] : ledger_.open_arrays()) submit(array, priority);
    do {
      while (executor_.busy()) process_reports();
    } while (next_wave());

    stats_.ending = stop_.value_or(Ending::kFinished);
    commit();
    if (stats_.ending == Ending::kFinished || stats_.ending == Ending::kOutOfTime) {
      test_winner(problem_, ledger_);
      ledger_.commit(earlier_seconds_ + seconds(), stats_.ending == Ending::kFinished);
      clear_status();
      check_winner(problem_, ledger_);
    }
    clear_status();
    stats_.epochs = executor_.signals().epochs;
    stats_.training_seconds = executor_.signals().training_seconds;
    return stats_;
  }

 private:
  [[nodiscard]] double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // Asks the scheduler, and submits the arrays for its decision. Returns false if the sweep ends or must stop.
  bool next_wave() {
    if (!ledger_.open_arrays().empty()) return false;  // Its jobs were stopped.
    search::Decision decision = scheduler_.decide(results_.trials);
    if (decision.empty() && stop_ == Ending::kOutOfTime) stop_.reset();
    if (decision.empty() || should_stop()) return false;
    for (search::Trial& trial : decision.add) ledger_.add(std::move(trial));
    for (const int64_t number : decision.prune) ledger_.prune(number);
    WavePlanner::Wave wave = planner_.plan(decision, results_);
    notices_at_start_ = std::move(wave.notices);
    if (const std::string error = lasting_error(problem_.device()); !error.empty()) lose_device(error);
    for (storage::Array& array : wave.arrays) ledger_.add_array(std::move(array));
    // A GPU trains while the checkpoints are written. No report is taken before they are.
    const bool starts_early = !problem_.device().is_cpu();
    if (starts_early) {
      for (const storage::Array& array : ledger_.new_arrays()) submit(array, Job::Priority::kNormal);
    }
    commit(/*submits_arrays=*/!starts_early);
    return true;
  }

  void submit(const storage::Array& array, Job::Priority priority) {
    Job job{.array = array.number,
            .backend = array.backend,
            .objective = results_.sweep.objective,
            .checkpoint_folder = ledger_.folder(),
            .planned_bytes = array.planned_bytes,
            .priority = priority};
    for (const storage::Member& member : array.members) {
      const search::Trial& trial = results_.trials[member.trial];
      job.slots.push_back(
          {member, results_.runs[member.trial][member.run], trial.max_epochs, ledger_.unsaved_snapshot(member)});
      job.params.push_back(trial.params);
    }
    executor_.submit(std::move(job));
  }

  void process_reports() {
    for (Report& report : take_reports()) receive(std::move(report));
    if (should_stop()) executor_.signals().stop = true;
    const double pause = std::min(kCommitSeconds, sweep_.checkpoints.interval);
    const bool is_due = executor_.busy() && ledger_.has_changes() && seconds() - committed_at_ >= pause;
    if (std::exchange(must_commit_, false) || is_due || executor_.waits_for_saving()) commit();
    progress_.show(executor_.signals().epochs, seconds());
  }

  std::vector<Report> take_reports() {
    try {
      return executor_.take_reports(std::chrono::milliseconds(50));
    } catch (const std::runtime_error& error) {
      give_up(error.what());
    }
  }

  void receive(Report report) {
    if (!report.updates.empty()) crashes_.erase(report.array);
    for (RunUpdate& update : report.updates) {
      trained_earlier_.erase(update.member.trial);
      ledger_.update(std::move(update));
    }
    const bool never_started = report.kind == Report::Kind::kStopped && !report.usage;
    if (!never_started) ledger_.note_time(report.array, earlier_seconds_ + seconds());
    const storage::Array array = ledger_.open_arrays().at(report.array);
    if (!report.notice.empty()) notice(report.notice);
    if (report.usage) note_usage(array, *report.usage, report.ran_with_others);
    if (report.kind == Report::Kind::kStarted) {
      note_start(array);
    } else if (report.kind == Report::Kind::kFinished) {
      ledger_.finish_array(array.number);
    } else if (report.kind == Report::Kind::kCrowdedOut) {
      // It keeps its members, so that no width depends on which arrays happened to run together.
      ++stats_.times_out_of_memory;
      to_try_again_[array.number] = Job::Priority::kExclusive;
    } else if (report.kind == Report::Kind::kStopped) {
      to_try_again_[array.number] = Job::Priority::kHigh;
    } else if (report.kind == Report::Kind::kCrashed) {
      note_crash(array, report);
    } else if (report.kind == Report::Kind::kDeviceLost) {
      // A lone run is blamed only for a failed assertion while it had the GPU: anything else may be the hardware.
      const bool is_blamed = !report.ran_with_others && report.failure.find("assert") != std::string::npos;
      if (array.members.size() > 1 || is_blamed) replace(array, report);
      lose_device(report.failure);
    } else if (!report.fatal.empty()) {
      give_up(report.fatal);
    } else if (report.kind == Report::Kind::kFailed || report.kind == Report::Kind::kOutOfMemory) {
      replace(array, report);
    }
    must_commit_ |= report.is_last() && report.kind != Report::Kind::kFinished && !stop_;
  }

  // One crash may have any cause. After a second from the same checkpoints, the array is blamed and split. An array of
  // one run gets a third try, since blaming it fails its trial.
  void note_crash(const storage::Array& array, const Report& report) {
    notice(fmt::format("warning: {}. Its trials go on from their checkpoints.", report.failure));
    if (++crashes_[array.number] < (array.members.size() > 1 ? 2 : 3)) {
      to_try_again_[array.number] = Job::Priority::kHigh;
    } else {
      replace(array, report);
    }
  }

  void note_start(const storage::Array& array) {
    if (const auto text = notices_at_start_.extract(array.members.front().trial)) notice(text.mapped());
    for (const storage::Member& member : array.members) ledger_.start(member.trial);
    ++stats_.arrays;
    stats_.runs_by_backend[array.backend] += std::ssize(array.members);
  }

  void note_usage(const storage::Array& array, const storage::Usage& usage, bool ran_with_others) {
    ledger_.note_usage(array.number, usage);
    if (!ran_with_others || problem_.device().is_cpu()) planner_.note_usage(array, usage);
    stats_.note_usage(std::ssize(array.members), usage);
  }

  // Replaces an array that threw with its halves. This repeats until the run at fault is alone, and only it fails.
  void replace(const storage::Array& array, const Report& report) {
    const bool was_out_of_memory = report.kind == Report::Kind::kOutOfMemory;
    const storage::Member& first = array.members.front();
    const bool is_lone = array.members.size() == 1;
    const std::vector<storage::Array> next = successors(array, results_, was_out_of_memory, problem_.kernels());
    if (is_lone && next.empty()) fail(first, report, array.backend);

    ledger_.finish_array(array.number, was_out_of_memory ? storage::kOutOfMemory : report.failure);
    for (const storage::Array& successor : next) ledger_.add_array(successor);
    if (!was_out_of_memory) return;
    ++stats_.times_out_of_memory;
    planner_.note_too_wide(array);
    if (is_lone && !next.empty() && next.front().backend == fused::kUnfused) {
      notices_at_start_[first.trial] = unfused_notice("even alone, they have no room in memory to be fused");
    }
  }

  void fail(const storage::Member& member, const Report& report, const std::string& backend) {
    const bool was_out_of_memory = report.kind == Report::Kind::kOutOfMemory;
    if (was_out_of_memory && trained_earlier_.contains(member.trial)) {
      give_up(fmt::format("trial {} has trained before, but now has no room: {}. Raise {}.", member.trial,
                          report.failure, spell("memory")));
    }
    storage::Run run = results_.runs[member.trial][member.run];
    run.state = search::State::kFail;
    run.failure = report.failure + (was_out_of_memory ? advice_on_memory(backend) : "");
    ledger_.update({.member = member, .run = std::move(run)});
  }

  // For a fault that no trial caused. They are not marked as failed, which would remove their checkpoints.
  [[noreturn]] void give_up(const std::string& cause) {
    commit();
    throw std::runtime_error(cause + "\nNo trial is lost: " + spelling.command("resume") +
                             " goes on from the last checkpoints.");
  }

  [[noreturn]] void lose_device(const std::string& error) {
    commit(/*submits_arrays=*/false);
    throw DeviceLost(problem_.device(), error);
  }

  void commit(bool submits_arrays = true) {
    const Ledger::Committed committed = ledger_.commit(earlier_seconds_ + seconds(), results_.sweep.finished);
    committed_at_ = seconds();
    executor_.note_saved();
    for (const int64_t number : committed.ended) {
      if (results_.trials[number].state != search::State::kFail) continue;
      std::string reason = storage::summarize(results_.runs[number], results_.sweep.objective).failure;
      if (std::exchange(has_told_failure_, true))
        reason = reason.substr(0, reason.find('\n'));  // One traceback will do.
      notice(fmt::format("warning: trial {} failed: {}", number, reason));
      if (sweep_.on_failure == OnFailure::kStop && !stop_) stop_ = Ending::kTrialFailed;
    }
    const std::map<int64_t, Job::Priority> again = std::exchange(to_try_again_, {});
    if (stop_) return;
    for (const auto& [number, priority] : again) submit(ledger_.open_arrays().at(number), priority);
    if (!submits_arrays) return;
    // Run the halves of a split array before other work: if the fault is fatal, we learn it before more are split.
    const Job::Priority priority = executor_.busy() ? Job::Priority::kHigh : Job::Priority::kNormal;
    for (const int64_t number : committed.arrays) submit(ledger_.open_arrays().at(number), priority);
  }

  bool should_stop() {
    if (stop_) return true;
    if (interrupt_signal() != 0) {
      stop_ = Ending::kInterrupted;
      say("Stopping after a checkpoint.");
    } else if (sweep_.time_limit && seconds() >= *sweep_.time_limit) {
      stop_ = Ending::kOutOfTime;
    }
    return stop_.has_value();
  }

  // Says each thing once, and not too many things.
  void notice(const std::string& text) {
    if (notices_.size() > kMostNotices || !notices_.insert(text).second) return;
    say(notices_.size() > kMostNotices
            ? "No more notices are shown. " + spelling.command("leaderboard") + " has every trial."
            : text);
  }

  Problem& problem_;
  const Sweep& sweep_;
  Ledger& ledger_;
  const storage::Results& results_;
  search::Scheduler& scheduler_;
  WavePlanner planner_;
  Progress progress_;
  Clock::time_point start_;
  double earlier_seconds_;
  double committed_at_ = 0;
  std::optional<Ending> stop_;
  std::set<std::string> notices_;
  bool has_told_failure_ = false;
  std::map<int64_t, std::string> notices_at_start_;  // By trial. Told once it starts, as it may not even be built.
  std::set<int64_t> trained_earlier_;  // Trials with epochs from an earlier process, and none from this one yet.
  TrainingStats stats_;
  std::map<int64_t, int64_t> crashes_;             // By array, since it last made progress.
  std::map<int64_t, Job::Priority> to_try_again_;  // Arrays, once they are committed.
  bool must_commit_ = false;
  Executor& executor_;
};

}  // namespace

TrainingStats coordinate(Problem& problem, Ledger& ledger, search::Scheduler& scheduler, Executor& executor,
                         Clock::time_point start) {
  return Coordinator(problem, ledger, scheduler, executor, start).run();
}

}  // namespace hfta::tuner
