#pragma once

#include <span>
#include <string>
#include <vector>

#include "fused/capture/capture.h"

namespace hfta::fused {

// Where a value of a graph comes from.
struct Origin {
  enum Kind { kComputed, kBatch, kWeight, kConstant };

  Kind kind = kComputed;
  size_t index = 0;  // In the graph's list of that kind.
};

// One pass of a structure as a list of steps: its nodes, and then one for each output and each buffer's update.
struct StepList {
  // The operators of those last steps, whose arguments are the value and its place in Graph::outputs or ::weights.
  static constexpr const char* kOutput = "output";
  static constexpr const char* kUpdate = "update";

  // Equal for steps that can run as one: they differ at most in real numbers, in constants, and in which computed
  // values they take.
  struct Signature {
    size_t hash = 0;
    std::string text;

    bool operator==(const Signature&) const = default;
  };

  // The structure must outlive it.
  StepList(const Structure& structure, size_t pass);

  const Graph* graph;
  std::vector<Origin> origins;  // By value.
  std::vector<Node> steps;
  std::vector<Signature> signatures;  // By step.
};

inline constexpr int64_t kNoMatch = -1;

// A longest common subsequence: for each step of `left`, its match in `right`, or kNoMatch. It takes time and memory
// in proportion to the product of their lengths.
[[nodiscard]] std::vector<int64_t> match(const StepList& left, const StepList& right);

// One step each of some neighbouring lists, which run as one.
struct JointStep {
  size_t first_list = 0;
  std::vector<const Node*> steps;
};

// Matches each list with the next. Gives every step once, each list's in their own order.
[[nodiscard]] std::vector<JointStep> align(std::span<const StepList> lists);

}  // namespace hfta::fused
