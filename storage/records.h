#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/trial.h"

namespace hfta::storage {

// How a sweep's trials are scored.
struct Objective {
  std::string metric;
  search::Goal goal = search::Goal::kMinimize;
  bool best_epoch = false;  // Score a run by its best epoch, not by its last.

  bool operator==(const Objective&) const = default;
};

// Where the data was, and what it held.
struct DataSource {
  std::string relative_path;  // From the database's folder, which finds it after both were moved.
  std::string absolute_path;
  std::string fingerprint;

  bool operator==(const DataSource&) const = default;
};

// What is worked out from a table's best trials once they have trained. Each is empty if there is none.
struct Conclusion {
  std::string ensemble;  // JSON, as is the next: see docs/database.md.
  std::string errors;
  std::string model_file;  // The ensemble's, in the sweep's folder.

  bool operator==(const Conclusion&) const = default;
};

struct Sweep {
  int64_t id = 0;       // Given by the database, as are the next two.
  std::string created;  // UTC, as in 2030-01-31T12:00:00Z.
  std::string folder;   // The name of its folder of checkpoints.
  std::string name;
  std::string method;
  std::string settings;  // The resolved sweep file, as JSON.
  Objective objective;
  std::vector<std::string> metrics;  // What every run records at every epoch.
  int64_t repeats = 1;
  std::vector<std::string> preprocessing;  // JSON, for each fold. A sweep with no cross-validation has one fold.
  DataSource data;
  std::string kernels = "auto";  // The flags that can change its numbers, which `resume` uses again.
  int64_t width = 0;
  double seconds = 0;     // Spent running, over all resumes.
  bool finished = false;  // Search has nothing more to train.
  Conclusion conclusion;

  [[nodiscard]] int64_t runs_per_trial() const { return static_cast<int64_t>(preprocessing.size()) * repeats; }
  bool operator==(const Sweep&) const = default;
};

using Metrics = std::map<std::string, double>;

// One model that a trial trains. Run i of a trial is repeat i % repeats of fold i / repeats.
struct Run {
  // kComplete at the last epoch or when out of patience. It stays kRunning if its trial ends for another reason.
  search::State state = search::State::kWaiting;
  // curves[metric][e] was measured after epoch e + 1. All have one length. The last epoch of a diverged run is the one
  // at which it diverged.
  std::map<std::string, std::vector<double>> curves;
  int64_t steps = 0;       // Optimizer steps taken.
  std::string checkpoint;  // A file in the sweep's folder, written at `steps`. Empty if none is kept.
  std::string failure;     // Why, if the state is kFail.
  Metrics test;            // "test_accuracy" and so on. Measured only for a trial that has been the winner.

  [[nodiscard]] int64_t epochs() const {
    return curves.empty() ? 0 : static_cast<int64_t>(curves.begin()->second.size());
  }
};

struct Member {
  int64_t trial = 0;
  int64_t run = 0;
  int64_t epochs = 0;  // It leaves the array after this epoch.

  bool operator==(const Member&) const = default;
};

// What an array measured as it trained.
struct Usage {
  std::optional<double> throughput;   // Its width times its steps per second, once they have warmed up.
  int64_t peak_bytes = 0;             // On its device. 0 if it was not measured.
  std::optional<double> utilisation;  // Of its GPU or its core, from 0 to 1.

  bool operator==(const Usage&) const = default;
};

// Array::failure for an array that ran out of memory even with the device to itself.
inline constexpr const char* kOutOfMemory = "out of memory";

// Runs that train together.
struct Array {
  int64_t number = 0;           // From 0 in each sweep.
  std::string backend;          // "lanes", "aten" or "unfused".
  std::vector<Member> members;  // By slot.
  std::string device = "cpu";   // The one that it was planned for: "cpu" or "cuda".
  int64_t planned_bytes = 0;    // 0 if there is no estimate.
  bool finished = false;        // It trains no more. Members that have work left go on in other arrays.
  std::string failure;          // What it threw, if that finished it.
  Usage usage;
  // When it first and last reported, by the clock of Sweep::seconds. Empty if no report was timed.
  std::optional<double> started;
  std::optional<double> ended;

  bool operator==(const Array&) const = default;
};

// A sweep as it was at one moment. trials[i].number is i, and runs[i] are that trial's runs, all of them.
// `search::rank(trials, sweep.objective.goal)` gives the leaderboard's order.
struct Results {
  Sweep sweep;
  std::vector<search::Trial> trials;
  std::vector<std::vector<Run>> runs;
};

}  // namespace hfta::storage
