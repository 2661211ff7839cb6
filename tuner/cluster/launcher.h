#pragma once

#include <chrono>
#include <cstdint>

namespace hfta::tuner {

// How workers are started, watched and stopped, which is all that differs between this machine (worker_pool.h) and a
// cluster (slurm/). It gives back to the exchange any job that loses its worker.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  // Ends the workers.
  virtual ~Launcher() = default;

  // Call it often, while this many jobs wait or train. Throws std::runtime_error if no worker can be had.
  virtual void poll(int64_t jobs) = 0;
  // Asks every worker to checkpoint and leave, and starts no more. Keep calling `poll`.
  virtual void stop() = 0;
  // A worker has reported that some run has come further.
  virtual void note_progress() {}
  // The workers are another coordinator's now. Those that can outlive this process are left to it.
  virtual void disown() {}
  // How long to leave the exchange alone when it has nothing new.
  [[nodiscard]] virtual std::chrono::milliseconds poll_interval() const = 0;
};

// For an exchange whose workers are gone.
class NoLauncher final : public Launcher {
 public:
  void poll(int64_t /*jobs*/) override {}
  void stop() override {}
  [[nodiscard]] std::chrono::milliseconds poll_interval() const override { return {}; }
};

}  // namespace hfta::tuner
