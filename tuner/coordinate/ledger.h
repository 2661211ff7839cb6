#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "storage/database.h"
#include "storage/writer.h"
#include "tuner/base/durable_files.h"
#include "tuner/train/job.h"

namespace hfta::tuner {

// A sweep's results in memory, and the only way from there to the disk. A change shows in `results` at once and is
// stored by the next `commit`, so the disk always holds a state that the sweep has been in.
class Ledger {
 public:
  // Loads the writer's sweep, and removes the files that a killed commit left in its folder, and no others.
  // The best `keep` trials that have ended keep their weights.
  Ledger(const storage::Database& database, storage::Writer& writer, int64_t keep);

  [[nodiscard]] const storage::Results& results() const { return results_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // The stored arrays that are not finished, by number.
  [[nodiscard]] const std::map<int64_t, storage::Array>& open_arrays() const { return open_arrays_; }
  // Those that the next commit will store, with the numbers that it will give them.
  [[nodiscard]] std::vector<storage::Array> new_arrays() const;
  // What the next commit will write as a run's checkpoint, if anything.
  [[nodiscard]] std::optional<Snapshot> unsaved_snapshot(const storage::Member& member) const;
  // As of the last commit: how many trials have ended, and the best of those.
  [[nodiscard]] int64_t ended() const { return ended_; }
  [[nodiscard]] const search::Trial* leader() const;

  // From now on, `commit` calls this for each epoch, from 1, that a trial has newly finished.
  using EpochListener = std::function<void(const search::Trial&, int64_t epoch, const storage::Metrics&)>;
  void listen(EpochListener listener);

  void add(search::Trial trial);
  void start(int64_t number);
  void prune(int64_t number);
  // Forgets all that a trial has done, and puts it back to waiting.
  void reset(int64_t number);

  // A trial ends only when none of its runs has work left. So what is stored of a trial that diverges in one fold does
  // not depend on how far its other folds had come.
  void update(RunUpdate update);
  void set_test_metrics(int64_t number, int64_t run, storage::Metrics metrics);

  // Replaces the sweep's. Its `model_file` is named here, if there is a model.
  void set_conclusion(storage::Conclusion conclusion, std::optional<TensorFile> model = {});

  void add_array(storage::Array array) { new_arrays_.push_back(std::move(array)); }
  // For an open array. After a resume, what is not measured again stays.
  void note_usage(int64_t number, const storage::Usage& usage);
  // For an open array, which has reported when the sweep had run for `seconds`.
  void note_time(int64_t number, double seconds);
  void finish_array(int64_t number, std::string failure = "");

  struct Committed {
    std::vector<int64_t> arrays;  // Added since the last commit.
    std::vector<int64_t> ended;   // Trials.
  };

  // Syncs the new checkpoints that are needed, stores all changes in one transaction, and then removes the checkpoints
  // that it replaced. If it throws, the disk is as after the last commit, and this object is of no further use.
  // It does throw if the database has moved, or a file of data has been rewritten.
  Committed commit(double seconds, bool finished);
  [[nodiscard]] bool has_changes() const {
    return !changed_trials_.empty() || !changed_arrays_.empty() || has_new_conclusion_;
  }

 private:
  using RunId = std::pair<int64_t, int64_t>;  // The trial's number and the run's index.

  struct RunChange {
    int64_t unchanged_epochs = 0;
    std::optional<Snapshot> snapshot;  // Still to be written.
  };

  RunChange& change_run(const RunId& id);
  void end(int64_t number, search::State state);
  void drop_checkpoint(const RunId& id);
  void keep_best_of(std::vector<int64_t> ended);
  void remove_orphans() const;
  void tell_epochs(int64_t number);
  // Returns their names.
  [[nodiscard]] std::set<std::string> add_checkpoints(DurableFiles& files);

  storage::Writer& writer_;
  int64_t keep_;
  storage::Results results_;
  std::filesystem::path folder_;
  std::map<int64_t, storage::Array> open_arrays_;
  std::vector<int64_t> best_;  // The best trials that have ended, in order.
  int64_t ended_ = 0;
  EpochListener listener_;
  std::map<int64_t, int64_t> told_epochs_;  // By trial.

  // Since the last commit.
  int64_t stored_trials_ = 0;
  std::set<int64_t> changed_trials_;
  std::vector<int64_t> newly_ended_;
  std::map<RunId, RunChange> changed_runs_;
  std::vector<storage::Array> new_arrays_;
  std::map<int64_t, storage::Array> changed_arrays_;
  std::set<std::string> obsolete_files_;
  bool has_new_conclusion_ = false;
  std::optional<TensorFile> new_model_;
};

}  // namespace hfta::tuner
