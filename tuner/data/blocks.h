#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hfta::tuner {

// Rows that a split keeps together: each group, or each run of rows with one place in an order.
class Blocks {
 public:
  // `groups` numbers each row's group, from 0 with no gaps. `classes` is empty, or has each row's.
  static Blocks by_group(std::span<const double> groups, std::span<const double> classes, uint64_t seed);
  // With no `places`, the order is that of the rows.
  static Blocks in_order(int64_t rows, std::span<const double> places);

  // Of those not yet taken.
  [[nodiscard]] int64_t count() const { return std::ssize(left_); }
  [[nodiscard]] int64_t rows() const;

  // Takes whole blocks, with as near to `rows` rows as it can: the last in the order, or else groups at random, and of
  // each class its share. It takes at least one and leaves at least `leave`, which must be below `count()`.
  [[nodiscard]] std::vector<int64_t> take(int64_t rows, int64_t leave);

 private:
  struct Block {
    int64_t first = 0;  // In `rows_`.
    int64_t size = 0;
  };

  Blocks(int64_t rows, std::span<const double> keys, bool is_ordered);
  [[nodiscard]] std::vector<bool> choose_last(int64_t rows, int64_t most) const;
  [[nodiscard]] std::vector<bool> choose_evenly(int64_t rows, int64_t most) const;

  bool is_ordered_;
  std::vector<int64_t> rows_;  // Block after block.
  std::vector<Block> left_;
};

}  // namespace hfta::tuner
