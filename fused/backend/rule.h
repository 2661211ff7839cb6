#pragma once

namespace hfta::fused {

// The ways to run one operator for all trials, best first.
enum class Rule {
  kShared,    // One plain call, since no trial changes its result.
  kKernel,    // A kernel of the back end's.
  kAten,      // Our rule in ATen calls.
  kBatching,  // LibTorch's batching rule.
  kLoop,      // A call per trial.
};

}  // namespace hfta::fused
