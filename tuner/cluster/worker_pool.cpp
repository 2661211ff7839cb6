#include "tuner/cluster/worker_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "tuner/base/child.h"
#include "tuner/base/console.h"

namespace hfta::tuner {
namespace {

using Phase = Heartbeat::Phase;

constexpr int64_t kMostFailuresPerRank = 3;
constexpr double kStartTimeoutFactor = 6;  // Times `hang_seconds`.
constexpr double kStepTimeoutFactor = 10;  // Times the longest step.

}  // namespace

struct WorkerPool::Worker {
  AnonymousFile file;
  std::shared_ptr<Heartbeat> heartbeat = map_heartbeat(file.descriptor());
  std::optional<Child> process;

  // As last seen.
  Phase phase = Phase::kStarting;
  int64_t beats = 0;
  double silence = 0;  // Seconds.
  double longest_step = 0;

  [[nodiscard]] bool hangs_after(double seconds, double hang_seconds) {
    silence += seconds;
    if (const int64_t latest = heartbeat->beats; std::exchange(beats, latest) != latest) {
      if (phase == Phase::kTraining) longest_step = std::max(longest_step, silence);
      silence = 0;
    }
    phase = heartbeat->phase;
    const bool is_preparing = phase == Phase::kStarting || phase == Phase::kBuilding;
    return silence >
           std::max(hang_seconds * (is_preparing ? kStartTimeoutFactor : 1), kStepTimeoutFactor * longest_step);
  }
};

WorkerPool::WorkerPool(Exchange exchange, std::string name, std::vector<std::string> program)
    : exchange_(std::move(exchange)),
      name_(std::move(name)),
      program_(std::move(program)),
      setup_(exchange_.setup()),
      ranks_(setup_.devices.size()) {
  for (const Claim& claim : exchange_.claims()) {
    if (claim.pool == name_) exchange_.give_back(claim);
  }
}

WorkerPool::~WorkerPool() {
  stop();
  const auto is_gone = [](const Rank& rank) { return !rank.worker || rank.worker->process->has_ended(); };
  wait_until([&] { return std::ranges::all_of(ranks_, is_gone); }, 3);  // So that what they printed is flushed.
}

void WorkerPool::poll(int64_t /*jobs*/) {
  const auto now = std::chrono::steady_clock::now();
  // Capped, since after a long gap the workers may have been suspended along with this process.
  const double seconds = std::min(1.0, std::chrono::duration<double>(now - std::exchange(polled_, now)).count());
  idle_seconds_ += seconds;
  for (int64_t index = 0; index < std::ssize(ranks_); ++index) {
    Rank& rank = ranks_[index];
    if (rank.worker) watch(index, seconds);
    if (!rank.worker && !is_stopping_ && rank.failures < kMostFailuresPerRank) start(index);
  }
}

void WorkerPool::stop() {
  is_stopping_ = true;
  for (Rank& rank : ranks_) {
    if (!rank.worker) continue;
    rank.worker->heartbeat->must_stop = true;
    if (rank.worker->heartbeat->phase == Phase::kStarting) rank.worker->process->kill();
  }
}

bool WorkerPool::has_workers() const {
  return std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.worker != nullptr; });
}

void WorkerPool::start(int64_t index) {
  auto worker = std::make_unique<Worker>();
  const int descriptor = worker->file.descriptor();
  std::vector<std::string> words = program_;
  words.insert(words.end(), {kWorkerFlag, exchange_.checkpoint_folder().string(), exchange_.setup_id(), name_,
                             std::to_string(index), std::to_string(descriptor)});
  worker->process.emplace(words, Child::Options{.kept = descriptor});
  ranks_[index].worker = std::move(worker);
}

void WorkerPool::watch(int64_t index, double seconds) {
  Worker& worker = *ranks_[index].worker;
  if (worker.process->has_ended()) return handle_exit(index, worker.process->ending());
  if (worker.hangs_after(seconds, setup_.hang_seconds)) {
    return handle_exit(index, "made no progress for longer than hang_timeout allows, and was killed");
  }
  if (worker.phase != Phase::kIdle) idle_seconds_ = 0;
}

void WorkerPool::handle_exit(int64_t index, const std::string& ending) {
  Rank& rank = ranks_[index];
  const std::shared_ptr<const Heartbeat> heartbeat = rank.worker->heartbeat;
  rank.worker.reset();
  const Phase phase = heartbeat->phase;
  const std::string error = heartbeat->error.data();

  const bool had_job = phase == Phase::kBuilding || phase == Phase::kTraining;
  const std::string failure = error.empty() ? "a worker " + ending : "a worker had to end: " + error;
  for (const Claim& claim : exchange_.is_open() ? exchange_.claims() : std::vector<Claim>()) {
    if (claim.pool != name_ || claim.worker != index) continue;
    exchange_.give_back(claim, had_job && !is_stopping_ ? failure : "");
  }

  if (had_job || heartbeat->has_finished_a_job) rank.failures = 0;
  if (is_stopping_ || (phase != Phase::kStarting && phase != Phase::kBroken)) return;
  if (++rank.failures < kMostFailuresPerRank) return;
  const std::string cause = error.empty() ? fmt::format("it {} as it started.", ending) : error;
  if (std::ranges::all_of(ranks_, [](const Rank& one) { return one.failures >= kMostFailuresPerRank; })) {
    throw std::runtime_error("no worker can work: " + cause);
  }
  say(fmt::format("warning: worker {} cannot work on {}, and is left out: {}", index, setup_.devices[index], cause));
}

}  // namespace hfta::tuner
