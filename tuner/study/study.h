#pragma once

#include <chrono>
#include <memory>

#include "search/plan.h"
#include "storage/database.h"
#include "tuner/coordinate/planner.h"
#include "tuner/study/options.h"
#include "tuner/study/outcome.h"

// The library's API, of which the command line and the Python package are clients. A Study plans and trains a sweep,
// reader.h reads and exports its results, predict.h applies a trial, and serve.h is a worker process.
//
// Bad input throws InputError or storage::Refusal, and leaves what is stored as it was. Notes and progress go to
// tuner/base/console.h, and name options as common/spelling.h says. The console, the interrupt and the limits on
// memory belong to the process, so use one study at a time.
namespace hfta::tuner {

// The arrays that some typical trials would form.
struct ArrayLayout {
  int64_t trials = 0;
  std::vector<PlannedArray> arrays;
  int64_t at_once = 0;  // How many of the largest arrays can train together.
  int64_t bytes = 0;    // Theirs.
  int64_t limit = 0;
  std::vector<ColumnDecision> columns;
};

struct StudyPlan {
  search::Plan work;
  std::optional<ArrayLayout> layout;  // Empty if the sweep has no data.
};

// A sweep with its options. Making one checks both and says the sweep's notes. It limits LibTorch to one core a thread.
class Study {
 public:
  // From a sweep file, or from a table, which gets its default sweep.
  [[nodiscard]] static Study from_file(const std::filesystem::path& file, StudyOptions options);
  // From YAML or JSON that is in no file. The options must have a model.
  [[nodiscard]] static Study from_text(std::string_view text, StudyOptions options);
  // From the settings that are stored under this name or, with none, for the newest sweep.
  [[nodiscard]] static Study from_database(const std::optional<std::string>& name, StudyOptions options);

  [[nodiscard]] const Sweep& sweep() const { return sweep_; }
  // `run` sets their executor if it finds the sweep's jobs on Slurm.
  [[nodiscard]] const StudyOptions& options() const { return options_; }

  // Reads the data and works out what `run` would do. It trains and stores nothing.
  [[nodiscard]] StudyPlan plan();

  // Adds the sweep to the database, or takes up the stored one of its name, and trains until it ends or is stopped
  // (tuner/base/interrupt.h). The time limit counts from when the study was made. However this ends, by a kill too,
  // another study can resume from the last checkpoints. Call it once.
  [[nodiscard]] Outcome run();

 private:
  explicit Study(StudyOptions options);
  void adopt(Sweep sweep);
  [[nodiscard]] Dataset read_data();
  // If the machine's GPU stops working, this continues in a worker process or on the CPU.
  [[nodiscard]] Outcome train(const Dataset& dataset, const Machine& machine);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  StudyOptions options_;
  Sweep sweep_;
  std::unique_ptr<storage::Database> database_;
  std::optional<storage::Sweep> record_;  // If the sweep was read from the database.
};

}  // namespace hfta::tuner
