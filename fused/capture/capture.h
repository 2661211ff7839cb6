#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fused/capture/guards.h"
#include "fused/core/recipe.h"
#include "fused/core/task.h"
#include "fused/graph/graph.h"

namespace hfta::fused {

// The phase number of a task's `evaluate`.
inline constexpr int64_t kEvaluation = -1;

// All that trials must have in common to fuse.
struct Structure {
  struct Pass {
    int64_t phase = 0;
    size_t shape = 0;  // Its batch's place in Examples::shapes.
    Graph graph;
    bool ends_in_guard = false;  // See Guards.
  };

  std::vector<WeightInfo> weights;
  Precision precision = Precision::kFp32;  // The graphs have its casts.
  std::vector<Pass> passes;                // One per phase, shape and branch, the usual training step first.

  // Two structures have the same text if, and only if, they are the same.
  [[nodiscard]] std::string text() const;
  // The same for those that differ only in sizes.
  [[nodiscard]] std::string text_without_sizes() const;
};

// One trial's code as graphs, or the reason why it cannot be.
struct Capture {
  struct Branch {
    BatchGuard guard;
    int64_t variant = 0;  // Of an example that takes it.
  };

  std::shared_ptr<const Structure> structure;  // Null if there is a refusal.
  std::vector<Literals> literals;              // One per pass.
  std::vector<Branch> branches;                // The same.
  std::shared_ptr<const Structure> unpadded;   // The trial's own, if `structure` is padded.
  std::map<size_t, at::Tensor> fixed;  // Untrained weights that the graphs have as constants, with their values.
  std::string refusal;
  std::string place;  // As Task::place.
  int64_t weight_count = 0;
  bool may_detour = false;          // As Task::saves_all_state.
  bool may_depend_on_seed = false;  // If not, it holds for every recipe with the same key.

  [[nodiscard]] const Structure& own_structure() const { return unpadded ? *unpadded : *structure; }
};

using Captures = std::vector<std::shared_ptr<const Capture>>;

// The recipe's task at its starting weights, which are on the CPU. Its shared tensors stay where they are.
[[nodiscard]] Task build_task(const Recipe& recipe);
// The same with both on `device`.
[[nodiscard]] Task build_task(const Recipe& recipe, c10::Device device);

// "the model REASON, at PLACE"
[[nodiscard]] std::string refusal_text(const std::string& reason, const std::string& place);

// Records every pass of the recipe's task. An error in its code becomes a refusal.
[[nodiscard]] Capture capture(const Recipe& recipe, const Examples& examples, c10::Device device);

}  // namespace hfta::fused
