#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "tuner/cluster/exchange.h"
#include "tuner/cluster/launcher.h"

namespace hfta::tuner {

// The first argument of a worker. The others are its checkpoint folder, setup id, pool, rank and heartbeat file.
inline constexpr const char* kWorkerFlag = "--as-worker";

// The worker processes of one machine or one Slurm job: one for each device of the setup, whose index is the
// worker's rank. They die with this process.
//
// One that dies is replaced, and so is one that hangs: that takes no step for the setup's `hang_seconds`, or for ten
// times its longest step if that is more. Starting, and building an array, may take six times `hang_seconds`.
// A rank is left empty once three workers in a row could not work there.
class WorkerPool final : public Launcher {
 public:
  // `program` is the command that starts a worker, before its arguments. It gives back the jobs of an earlier pool of
  // this name. Workers start at the first `poll`.
  WorkerPool(Exchange exchange, std::string name, std::vector<std::string> program);
  ~WorkerPool() override;

  void poll(int64_t jobs) override;
  void stop() override;
  [[nodiscard]] std::chrono::milliseconds poll_interval() const override { return std::chrono::milliseconds(10); }

  [[nodiscard]] bool has_workers() const;
  // Since any worker was last busy.
  [[nodiscard]] double idle_seconds() const { return idle_seconds_; }

 private:
  struct Worker;
  struct Rank {
    std::unique_ptr<Worker> worker;
    int64_t failures = 0;
  };

  void start(int64_t index);
  void watch(int64_t index, double seconds);
  void handle_exit(int64_t index, const std::string& ending);

  Exchange exchange_;
  std::string name_;
  std::vector<std::string> program_;
  Setup setup_;
  std::vector<Rank> ranks_;
  bool is_stopping_ = false;
  double idle_seconds_ = 0;
  std::chrono::steady_clock::time_point polled_;
};

}  // namespace hfta::tuner
