#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tuner/cluster/exchange.h"
#include "tuner/cluster/launcher.h"
#include "tuner/cluster/slurm/commands.h"

namespace hfta::tuner {

// Keeps as many Slurm jobs in the queue as there is work for, up to the cap. It stores nothing: a job's name tells
// its sweep and its setup, so Slurm's own list finds those of a coordinator that was killed. Those of another setup are
// cancelled. While Slurm does not answer, it waits, and the jobs train on.
class SlurmLauncher final : public Launcher {
 public:
  // The exchange is open. `program` is the command that starts a worker.
  SlurmLauncher(Exchange exchange, SlurmSettings slurm, const std::vector<std::string>& program);
  ~SlurmLauncher() override;

  void poll(int64_t jobs) override;
  void stop() override;
  void note_progress() override;
  void disown() override { may_have_jobs_ = false; }
  [[nodiscard]] std::chrono::milliseconds poll_interval() const override { return std::chrono::milliseconds(250); }

 private:
  using Clock = std::chrono::steady_clock;

  void check_queue();
  // Returns the ids of those that may still train.
  [[nodiscard]] std::set<std::string> review(std::vector<QueuedJob> queue);
  void note_end(const QueuedJob& job);
  void submit();
  void warn(const std::string& text);

  Exchange exchange_;
  SlurmSettings slurm_;
  bool may_have_jobs_;  // It or a coordinator before it has called sbatch.
  std::vector<std::string> script_;
  int64_t workers_per_job_;
  std::set<std::string> jobs_;                           // Ids of those that count towards the cap.
  std::map<std::string, Clock::time_point> completing_;  // Since when.
  std::set<std::string> ended_;
  Clock::time_point next_poll_;
  bool has_answered_ = false;
  bool may_submit_ = false;
  bool is_stopping_ = false;
  int64_t refusals_ = 0;  // By sbatch, in a row.
  // Jobs submitted since any run last advanced, and how many of them have failed. Older jobs do not count: they may
  // have trained well until they all reached their time limits.
  std::set<std::string> unproven_;
  int64_t failures_ = 0;
  std::string last_failure_;
  std::set<std::string> warnings_;
};

// Cancels every job of the sweep. It only warns if it cannot: they leave by themselves once the exchange is closed.
void cancel_slurm_jobs(const Exchange& exchange) noexcept;

}  // namespace hfta::tuner
