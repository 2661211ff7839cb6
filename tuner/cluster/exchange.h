#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/cluster/setup.h"

namespace hfta::tuner {

struct Job;
struct Letter;  // In messages.h.

// A job that a worker has taken. A *ticket* names one attempt at an array, and is never used again.
struct Claim {
  std::string ticket;
  std::string crew;
  int64_t worker = 0;  // Its place in the crew.

  [[nodiscard]] int64_t array() const;
};

struct LetterFile {
  std::string ticket;
  std::filesystem::path path;
};

// The folder through which a coordinator and its workers talk, on any number of machines. It needs of the file system
// only that a rename is atomic: no locks, no clocks and no prompt view of others' changes.
//
//   exchange/setup-TERMS                     A worker that was started on other terms leaves.
//   exchange/waiting/TICKET                  Jobs, in the order of their names.
//   exchange/taken/TICKET@CREW@WORKER        The same, once a worker has won the race to rename one.
//   exchange/reports/TICKET@NUMBER
//
// Only the coordinator removes files, once their contents are in the database. Failures throw std::runtime_error.
class Exchange {
 public:
  // It lies in the sweep's folder of checkpoints. `terms` stands for all that a running worker relies on.
  explicit Exchange(std::filesystem::path checkpoint_folder, std::string terms = "");

  [[nodiscard]] const std::filesystem::path& checkpoint_folder() const { return checkpoint_folder_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // For a model and data that are in no other file.
  [[nodiscard]] std::filesystem::path parcel_file() const { return folder_ / "parcel"; }
  [[nodiscard]] const std::string& terms() const { return terms_; }

  // For the coordinator. `open` makes the folder, or takes it over with the jobs that are taken and their reports.
  void open(const Setup& setup) const;
  void close() const;
  // Returns its ticket.
  [[nodiscard]] std::string post(const Job& job) const;
  // Gives back the jobs that no worker has taken.
  void withdraw() const;
  // Each ticket's are in order, and none is missing before the last of them.
  [[nodiscard]] std::vector<LetterFile> letters() const;
  void remove(const Claim& claim) const;
  // False too if there is no folder.
  [[nodiscard]] bool has_claims() const;

  // For a worker.
  [[nodiscard]] bool is_open() const;
  [[nodiscard]] Setup setup() const;
  [[nodiscard]] std::optional<Claim> take(const std::string& crew, int64_t worker) const;
  [[nodiscard]] Job job(const Claim& claim) const;
  [[nodiscard]] bool is_wanted(const Claim& claim) const;
  // Numbers rise from 0. Returns the file.
  [[nodiscard]] std::filesystem::path send(const Claim& claim, int64_t number, const Letter& letter) const;

  // For whoever sees a worker go. `give_back` sends its job's last report for it, which counts only if it sent none.
  // With a `crash`, which says how it died, the job may be the cause.
  [[nodiscard]] std::vector<Claim> claims() const;
  void give_back(const Claim& claim, const std::string& crash = "") const;

 private:
  [[nodiscard]] std::filesystem::path setup_file() const { return folder_ / ("setup-" + terms_); }
  [[nodiscard]] bool try_to_take(const Claim& claim) const;
  [[nodiscard]] std::filesystem::path file_of(const Claim& claim) const;

  std::filesystem::path checkpoint_folder_;
  std::filesystem::path folder_;
  std::string terms_;
};

}  // namespace hfta::tuner
