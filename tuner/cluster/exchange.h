#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/cluster/messages.h"

namespace hfta::tuner {

// What a worker and its pool tell each other, in memory that they share. So it waits for no file server, and the pool
// can read it after the worker's death. It starts as zeros.
struct Heartbeat {
  enum class Phase : int32_t {
    kStarting,
    kIdle,      // It has no job, or waits for its reports to be read.
    kBuilding,  // It has a job, and has taken no step in it.
    kTraining,
    kBroken,  // It is exiting for a fault that its job did not cause.
  };

  std::atomic<Phase> phase;
  std::atomic<int64_t> beats;  // Rises while it is not stuck.
  std::atomic<bool> has_finished_a_job;
  std::atomic<bool> must_stop;
  std::array<char, 4000> error;  // Why it exited, if it could say. Ends with a zero.

  void set_error(std::string_view text) { error[text.copy(error.data(), error.size() - 1)] = '\0'; }
};

// Maps the heartbeat in this file. An empty file gets a new one. Throws std::system_error.
[[nodiscard]] std::shared_ptr<Heartbeat> map_heartbeat(int descriptor);

// A job that a worker has taken. A *ticket* names one attempt at an array, and is never used again.
struct Claim {
  std::string ticket;
  std::string pool;
  int64_t worker = 0;  // Its rank in the pool.

  [[nodiscard]] int64_t array() const;
};

struct ReportFile {
  std::string ticket;
  std::filesystem::path path;
};

// The folder through which a coordinator and its workers talk, on any number of machines. It needs of the file system
// only that a rename is atomic: no locks, no clocks and no prompt view of others' changes.
//
//   exchange/setup-ID                        A worker that was started for another setup exits.
//   exchange/waiting/TICKET                  Jobs, in the order of their names.
//   exchange/taken/TICKET@POOL@WORKER        The same, once a worker has won the race to rename one.
//   exchange/reports/TICKET@NUMBER
//
// Only the coordinator removes files, once their contents are in the database. Failures throw std::runtime_error.
class Exchange {
 public:
  // It lies in the sweep's folder of checkpoints. `setup_id` is a hash of all that a running worker relies on.
  explicit Exchange(std::filesystem::path checkpoint_folder, std::string setup_id = "");

  [[nodiscard]] const std::filesystem::path& checkpoint_folder() const { return checkpoint_folder_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // Takes to workers a model and data that exist only in the coordinator's memory.
  [[nodiscard]] std::filesystem::path payload_file() const { return folder_ / "parcel"; }
  [[nodiscard]] const std::string& setup_id() const { return setup_id_; }

  // For the coordinator. `open` makes the folder, or takes it over with the jobs that are taken and their reports.
  void open(const Setup& setup) const;
  void close() const;
  // Returns its ticket.
  [[nodiscard]] std::string post(const Job& job) const;
  // Gives back the jobs that no worker has taken.
  void withdraw() const;
  // Each ticket's are in order, and none is missing before the last of them.
  [[nodiscard]] std::vector<ReportFile> report_files() const;
  void remove(const Claim& claim) const;
  // False too if there is no folder.
  [[nodiscard]] bool has_claims() const;

  // For a worker.
  [[nodiscard]] bool is_open() const;
  [[nodiscard]] Setup setup() const;
  [[nodiscard]] std::optional<Claim> take(const std::string& pool, int64_t worker) const;
  [[nodiscard]] Job job(const Claim& claim) const;
  [[nodiscard]] bool is_wanted(const Claim& claim) const;
  // Numbers rise from 0. Returns the file.
  [[nodiscard]] std::filesystem::path send(const Claim& claim, int64_t number, const WorkerReport& sent) const;

  // For whoever sees a worker exit. `give_back` sends the job's last report on the worker's behalf; it is ignored if
  // the worker sent its own. `crash` says how the worker died, if the job may be the cause.
  [[nodiscard]] std::vector<Claim> claims() const;
  void give_back(const Claim& claim, const std::string& crash = "") const;

 private:
  [[nodiscard]] std::filesystem::path setup_file() const { return folder_ / ("setup-" + setup_id_); }
  [[nodiscard]] bool try_to_take(const Claim& claim) const;
  [[nodiscard]] std::filesystem::path file_of(const Claim& claim) const;

  std::filesystem::path checkpoint_folder_;
  std::filesystem::path folder_;
  std::string setup_id_;
};

}  // namespace hfta::tuner
