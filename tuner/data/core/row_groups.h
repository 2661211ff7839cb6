#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hfta::tuner {

// Groups of rows that a split keeps together: those with one value of `group_by`, or of `order_by`.
class RowGroups {
 public:
  // `groups` numbers each row's group, from 0 with no gaps. `classes` is empty, or has each row's.
  static RowGroups by_group(std::span<const double> groups, std::span<const double> classes, uint64_t seed);
  // `places` are the values to order by. If it is empty, each row is a group, in the file's order.
  static RowGroups in_order(int64_t rows, std::span<const double> places);

  // The groups that are not yet taken, and their rows.
  [[nodiscard]] int64_t count() const { return std::ssize(remaining_); }
  [[nodiscard]] int64_t rows() const;

  // Removes whole groups with about `rows` rows in all, and returns those rows. An ordered split takes the last groups;
  // otherwise they are random, stratified by class. It takes at least one group and leaves at least `leave`, which must
  // be below `count()`.
  [[nodiscard]] std::vector<int64_t> take(int64_t rows, int64_t leave);

 private:
  struct Group {
    int64_t first = 0;  // In `rows_`.
    int64_t size = 0;
  };

  RowGroups(int64_t rows, std::span<const double> keys, bool is_ordered);
  [[nodiscard]] std::vector<bool> choose_last(int64_t rows, int64_t most) const;
  [[nodiscard]] std::vector<bool> choose_evenly(int64_t rows, int64_t most) const;

  bool is_ordered_;
  std::vector<int64_t> rows_;  // Sorted by group.
  std::vector<Group> remaining_;
};

}  // namespace hfta::tuner
