#pragma once

#include <cstdlib>
#include <fstream>
#include <optional>

#include "tests/e2e/sweeps.h"

// What the tests of worker processes share.
namespace hfta::e2e {

// Every trial has its own seed and settings, some diverge, and several checkpoints fall in each array's life.
// It trains for seconds, so that a test which is kept waiting still finds it under way.
inline const std::string kSpreadSweep = R"(
data: {path: classes.csv, test: 0.1}
metric: {name: val_loss, goal: minimize, summary: best}
method: hyperband
hyperband: {max_epochs: 9}
run_cap: 34
steps_per_epoch: 8000
checkpoints: {interval: 0.03}
parameters:
  width: 8
  dropout: [0, 0.25]
  optimizer: [sgd, adam]
  lr: [0.003, 0.03, 1e30]
  seed: {min: 0, max: 1000}
  schedule: cosine
)";

inline Arguments run_on_lanes(const Arguments& flags) {
  Arguments all = {"run", "sweep.yaml", "--kernels", "lanes", "--width", "4"};
  all.insert(all.end(), flags.begin(), flags.end());
  return all;
}

// That sweep, trained once in one process.
inline void expect_results_of_one_process(const Folder& folder) {
  static const Folder alone;
  static const Outcome outcome = alone.sweep(kSpreadSweep, {"--kernels", "lanes"});
  EXPECT_TRUE(same_rows(stored_results(folder), stored_results(alone)));
  EXPECT_EQ(folder.succeed({"leaderboard", "--csv", "-"}).out, alone.succeed({"leaderboard", "--csv", "-"}).out);
  EXPECT_FALSE(std::filesystem::exists(folder.path() / checkpoint_path(folder, "exchange")));
}

struct WorkerProcess {
  pid_t id = 0;
  pid_t pool_id = 0;               // Its parent.
  std::string pool;                // "local", or its Slurm job.
  std::filesystem::path job_file;  // Of the last job that it took, or empty.
};

// Those of the sweeps in this folder.
inline std::vector<WorkerProcess> workers_in(const Folder& folder) {
  namespace fs = std::filesystem;
  std::vector<WorkerProcess> workers;
  std::error_code ignored;
  for (const fs::path& process : fs::directory_iterator("/proc")) {
    std::ifstream command(process / "cmdline");
    Arguments words;
    for (std::string word; std::getline(command, word, '\0');) words.push_back(word);
    if (words.size() != 7 || words[1] != "--as-worker") continue;
    if (!words[2].starts_with(fs::canonical(folder.path()).string() + "/")) continue;
    WorkerProcess worker{.id = std::atoi(process.filename().c_str()), .pool = words[4]};  // NOLINT: "self" is 0.
    std::string skipped;
    std::ifstream(process / "stat") >> skipped >> skipped >> skipped >> worker.pool_id;
    for (const fs::path& job : fs::directory_iterator(fs::path(words[2]) / "exchange/taken", ignored)) {
      if (job.string().ends_with("@" + words[4] + "@" + words[5])) worker.job_file = std::max(worker.job_file, job);
    }
    if (worker.id > 0 && worker.pool_id > 0) workers.push_back(worker);
  }
  return workers;
}

// Sets a variable of the environment for as long as it exists.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace hfta::e2e
