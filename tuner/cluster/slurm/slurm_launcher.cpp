#include "tuner/cluster/slurm/slurm_launcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <utility>

#include "common/spelling.h"
#include "fused/core/divide_up.h"
#include "search/random.h"
#include "tuner/base/console.h"
#include "tuner/cluster/slurm/batch_job.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kMostFailedJobs = 3;
constexpr int64_t kMostRefusals = 10;
constexpr std::chrono::minutes kMostCompleting(2);  // A job on a dead node can stay so for hours.
constexpr double kPollWhileStopping = 2;

// Why a job normally waits. Any other reason gets a warning.
const std::set<std::string> kUsualReasons = {"None", "Priority", "Resources", "BeginTime", "Cleaning", "Prolog"};

std::string prefix_of(const Exchange& exchange) {
  return fmt::format("hfta-{:012x}-", search::derive(0, exchange.folder().string()) >> 16);
}

std::string end_of_log(const std::filesystem::path& path) {
  constexpr size_t kMostBytes = 1000;
  std::ifstream file(path);
  if (!file) return fmt::format("It wrote no log. Can the nodes write to {}?", path.parent_path().string());
  std::ostringstream stream;
  stream << file.rdbuf();
  std::string text = stream.str();
  text.erase(text.find_last_not_of('\n') + 1);
  if (text.empty()) return fmt::format("Its log, {}, is empty.", path.string());
  return fmt::format("{} ends:\n{}", path.string(), text.substr(text.size() - std::min(text.size(), kMostBytes)));
}

}  // namespace

SlurmLauncher::SlurmLauncher(Exchange exchange, SlurmSettings slurm, const std::vector<std::string>& program)
    : exchange_(std::move(exchange)),
      slurm_(std::move(slurm)),
      may_have_jobs_(has_batch_script(exchange_)),
      script_(write_batch_script(exchange_, program)),
      workers_per_job_(std::ssize(exchange_.setup().devices)) {}

SlurmLauncher::~SlurmLauncher() {
  if (may_have_jobs_) cancel_slurm_jobs(exchange_);
}

void SlurmLauncher::poll(int64_t jobs) {
  if (Clock::now() >= next_poll_) check_queue();
  const int64_t wanted = std::min(slurm_.max_jobs, fused::divide_up(jobs, workers_per_job_));
  if (may_submit_ && !is_stopping_ && std::ssize(jobs_) < wanted) submit();
}

void SlurmLauncher::stop() {
  is_stopping_ = true;
  cancel_slurm_jobs(exchange_);
  next_poll_ = {};
}

void SlurmLauncher::note_progress() {
  unproven_.clear();
  failures_ = 0;
}

void SlurmLauncher::check_queue() {
  const std::vector<Claim> claims = exchange_.claims();  // First, so that the queue is no older than these.
  std::optional<std::vector<QueuedJob>> queue;
  try {
    queue = squeue(prefix_of(exchange_));
    has_answered_ = true;
  } catch (const std::runtime_error& error) {
    if (!has_answered_ && !may_have_jobs_) {
      throw std::runtime_error(
          fmt::format("{}\n{} is for a machine that can submit jobs, with Slurm's commands on PATH.", error.what(),
                      spell("executor", "slurm")));
    }
    warn(fmt::format("Slurm will be asked again, since {}", error.what()));
  }
  const std::chrono::duration<double> poll(is_stopping_ ? std::min(slurm_.poll, kPollWhileStopping) : slurm_.poll);
  next_poll_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(poll);
  may_submit_ = queue.has_value();
  if (!queue && !is_stopping_) return;

  const std::set<std::string> training = queue ? review(std::move(*queue)) : std::set<std::string>();
  bool has_workers = false;
  for (const Claim& claim : claims) {
    has_workers |= training.contains(claim.pool);
    if (!training.contains(claim.pool)) exchange_.give_back(claim);
  }
  if (failures_ >= kMostFailedJobs && !has_workers && !is_stopping_) {
    throw std::runtime_error(
        fmt::format("{} Slurm jobs in a row ended with nothing trained. The last: {}", failures_, last_failure_));
  }
}

std::set<std::string> SlurmLauncher::review(std::vector<QueuedJob> queue) {
  std::ranges::stable_partition(queue, &QueuedJob::may_have_workers);  // If some must go, keep those.
  std::set<std::string> missing = std::exchange(jobs_, {});
  std::set<std::string> training;
  std::vector<std::string> unwanted;
  int64_t kept = 0;
  for (const QueuedJob& job : queue) {
    const bool is_known = missing.erase(job.id) > 0;
    if (job.state == "REVOKED" && ended_.contains(job.id)) continue;  // The cluster that ran it has forgotten it.
    if (job.has_ended()) {
      ended_.insert(job.id);
      if (is_known) note_end(job);
      continue;
    }
    if (job.state == "COMPLETING") {  // Its workers may be writing their last checkpoints.
      if (Clock::now() - completing_.try_emplace(job.id, Clock::now()).first->second > kMostCompleting) continue;
    } else {
      completing_.erase(job.id);
      if (job.is_stuck()) note_end({.id = job.id, .state = fmt::format("{} ({})", job.state, job.reason)});
      if (job.is_stuck() || job.name != prefix_of(exchange_) + exchange_.setup_id() || ++kept > slurm_.max_jobs) {
        unwanted.push_back(job.id);
      }
    }
    jobs_.insert(job.id);
    ended_.erase(job.id);  // A job that has ended can be requeued.
    if (job.may_have_workers()) {
      training.insert(job.id);
    } else if (job.state == "PENDING" && !kUsualReasons.contains(job.reason)) {
      warn("a Slurm job waits: " + job.reason);
    }
  }
  // Some clusters forget a job within seconds of its end.
  for (const std::string& id : missing) note_end({.id = id, .state = "UNKNOWN"});
  try {
    scancel(unwanted);
  } catch (const std::runtime_error& error) {
    warn(error.what());
  }
  return training;
}

void SlurmLauncher::note_end(const QueuedJob& job) {
  if (is_stopping_ || job.state == "COMPLETED") return;
  say(fmt::format("note: Slurm job {} ended as {}. Its trials go on from their checkpoints.", job.id, job.state));
  if (job.state == "CANCELLED" || job.state == "PREEMPTED" || job.state == "NODE_FAIL") return;
  if (unproven_.erase(job.id) == 0) return;
  ++failures_;
  const char* advice = job.state == "TIMEOUT"         ? " Raise slurm.time."
                       : job.state == "OUT_OF_MEMORY" ? " Raise slurm.memory."
                                                      : "";
  last_failure_ =
      fmt::format("job {} ended as {}.{}\n{}", job.id, job.state, advice, end_of_log(log_of(exchange_, job.id)));
}

void SlurmLauncher::submit() {
  const bool is_first = !std::exchange(may_have_jobs_, true);
  try {
    const std::string id = sbatch(prefix_of(exchange_) + exchange_.setup_id(), slurm_, script_);
    jobs_.insert(id);
    unproven_.insert(id);
    refusals_ = 0;
    say("Submitted Slurm job " + id + ".");
  } catch (const std::runtime_error& error) {
    // A limit on the user's jobs may lift. And a job may be queued all the same, which the next check will show.
    may_submit_ = false;
    if (is_first || (jobs_.empty() && ++refusals_ >= kMostRefusals)) {
      throw std::runtime_error(fmt::format("{}\nCheck the `slurm` section of the sweep.", error.what()));
    }
    warn(fmt::format("a job will be submitted later, since {}", error.what()));
  }
}

void SlurmLauncher::warn(const std::string& text) {
  if (warnings_.insert(text).second) say("warning: " + text);
}

void cancel_slurm_jobs(const Exchange& exchange) noexcept {
  try {
    std::vector<std::string> ids;
    for (const QueuedJob& job : squeue(prefix_of(exchange))) {
      if (!job.has_ended()) ids.push_back(job.id);
    }
    scancel(ids);
  } catch (const std::exception& error) {
    say(std::string("warning: the sweep's Slurm jobs are left to end by themselves, since ") + error.what());
  }
}

}  // namespace hfta::tuner
