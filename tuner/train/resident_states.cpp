#include "tuner/train/resident_states.h"

namespace hfta::tuner {

bool ResidentStates::make_room(int64_t bytes) {
  if (bytes > most_bytes_) return false;
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) bytes += entry.bytes;
  for (; bytes > most_bytes_; entries_.pop_front()) bytes -= entries_.front().bytes;
  return true;
}

void ResidentStates::add(Group group, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  entries_.push_back({std::move(group), bytes});
}

std::optional<Snapshot> ResidentStates::take(const Key& key) {
  const std::scoped_lock lock(mutex_);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    auto found = entry->group.extract(key);
    if (!found) continue;
    if (entry->group.empty()) entries_.erase(entry);
    return std::move(found.mapped());
  }
  return std::nullopt;
}

bool ResidentStates::clear() {
  const std::scoped_lock lock(mutex_);
  return !std::exchange(entries_, {}).empty();
}

}  // namespace hfta::tuner
