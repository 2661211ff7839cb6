#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fused/backend/rule.h"

namespace hfta::fused {

inline constexpr const char* kAutoKernels = "auto";
// In place of a back end's name: each trial trains through its own module.
inline constexpr const char* kUnfused = "unfused";

struct FuserOptions {
  c10::Device device = c10::kCPU;
  std::string kernels = kAutoKernels;  // Or the name of the back end to prefer: see registry.cpp.
  int64_t width = 0;                   // Most trials per array. 0 leaves it to us.
  int64_t threads = 1;                 // For capturing in `plan`, on a CPU.
  int64_t memory = 0;                  // Bytes that one array may take, if its width is left to us. 0 means no limit.
  // On a CPU, how many trials each core has to train. If both kernels and width are left to us, arrays are planned so
  // that all cores have work. 0 leaves the cores out of account.
  int64_t trials_per_core = 0;
  // For a process that plans what GPUs of other processes will train, each up to `trials_per_core` trials at a time.
  // Capture and the self-check are on `device`, and backends and widths are chosen for this.
  std::optional<c10::Device> plans_for;
};

// Trials that can train as one array.
struct ArrayPlan {
  std::vector<size_t> members;  // Indices of recipes, ascending within each section.
  std::string backend = kUnfused;
  std::string reason;                                  // Why it is unfused, or could not be captured.
  std::map<Rule, std::vector<std::string>> operators;  // Those of a training step, by the rule that runs them.
  // Those with a gradient that a back end of packs has no kernel for. Each costs copies, and autograd's overhead.
  std::set<std::string> off_kernels;
  int64_t weights_per_trial = 0;
  int64_t padded_shapes = 0;  // How many different shapes its trials have, if they are padded to the largest.
  int64_t bytes = 0;          // An estimate of the array's memory.
  // A partial array's trials have several graphs. Its members are in *sections* of these widths, one per graph, and
  // these operators run for only some of them. Both are empty for a whole array.
  std::vector<int64_t> sections;
  std::vector<std::string> operators_apart;
  std::string why_apart;  // Why a whole array has none of the trials with other graphs, if there are any.
  // With a WidthController: what to record the array's measurements under, and whether an earlier array of that kind
  // is a probe, so that this one is better planned again afterwards.
  size_t kind = 0;
  bool follows_probe = false;
};

}  // namespace hfta::fused
