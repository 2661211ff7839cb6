#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "storage/database.h"

namespace hfta::storage {

class FileLock;
class Lease;

// Exclusive write access to one sweep, until the object is destroyed or its process dies. Other sweeps in the same file
// can have writers of their own. The database must outlive it.
class Writer {
 public:
  // Takes the sweep named `sweep.name`, after adding it as given if there is none. Throws Refusal if it has a writer.
  // Makes its folder of checkpoints, which is no more open to other users than the database is.
  Writer(Database& database, const Sweep& sweep);
  ~Writer();

  [[nodiscard]] int64_t sweep_id() const { return sweep_id_; }

  // Whether another machine has taken the sweep over: see locks.h.
  [[nodiscard]] bool has_lost_sweep() const;

  // Throws Error if the sweep was taken over, or if the database is no longer at its path. In the second case it first
  // saves a copy of the database in the sweep's folder.
  void check_can_store() const;

  // The number that `add_array` will return next.
  [[nodiscard]] int64_t next_array_number() const;

  // Stores all the changes that `changes` makes or, if anything throws, none. They are on the disk when this returns.
  // It throws as `check_can_store` does. The functions below may be called only from `changes`.
  void transaction(const std::function<void()>& changes);

  // Stores everything but the sweep's id, name, folder, time of creation and conclusion.
  void update_sweep(const Sweep& sweep);
  void update_progress(double seconds, bool finished);
  void update_conclusion(const Conclusion& conclusion);

  // Removes the sweep with all its rows. The writer is of no further use.
  void remove_sweep();

  // Adds the next trial, with all its runs waiting.
  void add_trial(const search::Trial& trial);

  // Stores the trial's state, and its last score for SQL queries.
  void update_trial(const search::Trial& trial);

  // Replaces a run. Its first `unchanged_epochs` epochs of metrics must be stored already, and are not written again.
  void put_run(int64_t trial, int64_t index, const Run& run, int64_t unchanged_epochs = 0);

  // Stores its backend, members, device and planned bytes. Returns its number.
  int64_t add_array(const Array& array);
  // Stores whether the array is finished, its failure and its usage.
  void update_array(const Array& array);

 private:
  Connection& connection_;
  std::filesystem::path path_;
  std::filesystem::path folder_;
  int64_t sweep_id_ = 0;
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<Lease> lease_;  // On a network file system.
};

}  // namespace hfta::storage
