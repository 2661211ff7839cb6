#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "search/space.h"

namespace hfta::search {

// Counts and numbers the configurations of a space without building them. An inactive parameter multiplies nothing.
class Grid {
 public:
  static constexpr int64_t kVast = std::numeric_limits<int64_t>::max();

  // The space must outlive the grid. Throws std::length_error if its conditions interlock in too many ways to count.
  explicit Grid(const Space& space);

  // Empty if the space is infinite. Counting stops at kVast.
  [[nodiscard]] std::optional<int64_t> size() const;

  // A configuration of a finite space, for 0 <= index < size. The last parameter varies fastest.
  [[nodiscard]] Params at(int64_t index) const;

  // Whether the parameter at this position of the space is active in any configuration.
  [[nodiscard]] bool is_ever_active(size_t position) const { return ever_active_[position]; }

 private:
  // The positions of the parameters still to come whose conditions have already failed, in order.
  using Excluded = std::vector<size_t>;

  // Neighbouring values of one parameter that leave the same choices after them.
  struct Branch {
    uint64_t first = 0;
    uint64_t count = 0;  // 0 if the parameter is inactive.
    size_t next = 0;     // An index into nodes_.
  };

  // All the ways to choose the parameters from some position on.
  struct Node {
    int64_t size = 0;
    std::vector<Branch> branches;
  };

  // A condition on one parameter, with the position of the parameter that has it.
  using Dependent = std::pair<size_t, const Condition*>;

  size_t node_for(size_t position, const Excluded& excluded);
  std::vector<Branch> branches_of(size_t position, const Excluded& excluded);

  const Space* space_;
  std::vector<std::vector<Dependent>> dependents_;
  std::map<std::pair<size_t, Excluded>, size_t> known_;
  std::vector<Node> nodes_;  // The root is last.
  std::vector<bool> ever_active_;
  bool infinite_ = false;
};

// Sums and products of counts that stop at Grid::kVast. Neither argument is negative.
[[nodiscard]] constexpr int64_t capped_sum(int64_t a, int64_t b) { return a > Grid::kVast - b ? Grid::kVast : a + b; }
[[nodiscard]] constexpr int64_t capped_product(int64_t a, int64_t b) {
  return b != 0 && a > Grid::kVast / b ? Grid::kVast : a * b;
}

}  // namespace hfta::search
