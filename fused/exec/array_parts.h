#pragma once

#include <c10/core/Event.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fused/backend/driver.h"
#include "fused/exec/array.h"
#include "fused/exec/executor.h"
#include "fused/exec/sections.h"
#include "fused/exec/updater.h"
#include "fused/state/loss_log.h"

namespace hfta::fused {

// Keeps the host a few steps ahead of the GPU at most. CUDA would queue a thousand, and Ctrl-C would wait for them all.
class Pacer {
 public:
  // Call it after each step.
  void note_step(c10::Device device);

 private:
  int64_t steps_ = 0;
  std::optional<c10::Event> earlier_;
};

// The inside of an Array. Each part may point at those above it.
struct ArrayParts {
  std::unique_ptr<Store> store;
  std::unique_ptr<Context> context;
  std::unique_ptr<Executor> executor;
  std::vector<std::unique_ptr<Optimizer>> optimizers;  // One per phase.
  std::unique_ptr<Updater> updater;                    // Null if no trial needs one.
  std::unique_ptr<LossLog> losses;
  std::vector<Section> sections;
  Captures captures;  // By slot. Empty for an unfused array.
  Precision precision = Precision::kFp32;
  std::string backend;
  std::string why_unfused;

  std::unique_ptr<Replay> replay;  // Either may be null.
  std::unique_ptr<Replay> evaluation_replay;
  std::map<std::string, Evaluated> evaluated;  // Where that leaves its results, by the batch's shape.
  Pacer pacer;

  // Per slot. The first two repeat the store's counters, so that the host need not ask the device.
  std::vector<uint64_t> seeds;
  std::vector<int64_t> steps_done;
  std::vector<int64_t> rows_given;                          // Since the training loss was last taken.
  std::map<int64_t, std::vector<NamedTensor>> best_states;  // What goes with the best weights: see Task::save_state.

  [[nodiscard]] const Section& section_of(int64_t slot) const;
  // As the slot's task has them. They are its section's, or smaller if it is padded.
  [[nodiscard]] const std::vector<WeightInfo>& own_weights(int64_t slot) const;
  // Until the result is destroyed, the store has the weights that are evaluated and handed out.
  [[nodiscard]] WeightAverage::InPlace final_weights() const {
    return WeightAverage::InPlace(updater ? updater->average() : nullptr);
  }
  // At each slot's present step.
  [[nodiscard]] PassKeys keys(int64_t stream) const;
};

// An array at its starting weights. `captures` has one per recipe, or none for an unfused array.
// `blank` is as for Fuser::make_array.
[[nodiscard]] ArrayParts assemble(std::span<const Recipe> recipes, Captures captures, const Backend& backend,
                                  c10::Device device, const Driver& driver = Driver(),
                                  std::span<const int64_t> blank = {});

}  // namespace hfta::fused
