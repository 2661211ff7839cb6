#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "tuner/task/snapshot.h"

namespace hfta::tuner {

// Snapshots, on a GPU, of the runs that wait at a rung. One that is promoted then goes on with no copy from the host.
// It is only a cache: the same runs have checkpoints. Thread-safe.
class ResidentStates {
 public:
  using Key = std::tuple<int64_t, int64_t, int64_t>;  // The trial, the run, and the steps that it has taken.
  using Group = std::map<Key, Snapshot>;              // They share their memory, so it is freed with the last of them.

  explicit ResidentStates(int64_t most_bytes) : most_bytes_(most_bytes) {}

  // Drops the oldest groups until one of this size would fit. Returns false, having dropped none, if it never would.
  [[nodiscard]] bool make_room(int64_t bytes);
  void add(Group group, int64_t bytes);
  [[nodiscard]] std::optional<Snapshot> take(const Key& key);
  // Returns whether there were any.
  bool clear();

 private:
  struct Entry {
    Group group;
    int64_t bytes = 0;
  };

  int64_t most_bytes_;
  std::mutex mutex_;
  std::deque<Entry> entries_;
};

}  // namespace hfta::tuner
