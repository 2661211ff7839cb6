#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "fused/cpu/kernels/vector.h"
#include "fused/cuda/replay.h"
#include "fused/cuda/streams.h"
#include "fused/exec/executor.h"
#include "fused/exec/sections.h"
#include "fused/fuser.h"
#include "fused/state/optimizer.h"

namespace hfta::fused {

// The inside of an Array.
struct ArrayParts {
  std::unique_ptr<Store> store;  // The executor and the optimizers point at it.
  std::unique_ptr<Executor> executor;
  std::vector<std::unique_ptr<Optimizer>> optimizers;  // One per phase.
  std::vector<Section> sections;
  Precision precision = Precision::kFp32;
  int64_t lanes = 0;  // The executor and the optimizers must run under cpu::UseLanes of this.

  std::string why_unfused;

  // On a GPU only.
  std::unique_ptr<cuda::Replay> replay;
  std::unique_ptr<cuda::Replay> evaluation_replay;  // Null if evaluation cannot be replayed.
  std::map<int64_t, Evaluated> evaluated;           // Where its graphs leave their results, by the batch's rows.
  cuda::Pacer pacer;

  // Per slot. The first two repeat the store's counters, so that the host need not ask the device.
  std::vector<uint64_t> seeds;
  std::vector<int64_t> steps_done;
  std::vector<int64_t> rows_given;                          // Since the training loss was last taken.
  std::map<int64_t, std::vector<NamedTensor>> best_states;  // What goes with the best weights: see Task::save_state.

  [[nodiscard]] const Section& section_of(int64_t slot) const;
  // Call it before any result leaves the array: see guards.h. It waits for a GPU.
  void check_guards() const;
  // At each slot's present step.
  [[nodiscard]] PassKeys keys(int64_t stream) const;
};

// An array at its starting weights. Unless it is unfused, `captures` has one per recipe. On lanes they have one
// structure. `blank` is as for Fuser::make_array.
[[nodiscard]] ArrayParts assemble(std::span<const Recipe> recipes, std::vector<std::shared_ptr<const Capture>> captures,
                                  Backend backend, c10::Device device, std::span<const int64_t> blank = {});

}  // namespace hfta::fused
