#pragma once

#include "storage/scores.h"
#include "tuner/base/safetensors.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"
#include "tuner/task/model_file.h"
#include "tuner/train/machine.h"

namespace hfta::tuner {

// As many as the trial's runs were scored at, on average. Throws InputError if it has no score.
[[nodiscard]] int64_t refit_epochs(const search::Trial& trial, const storage::Summary& summary);

struct Refit {
  search::Params params;
  int64_t epochs = 0;  // Of its schedule.
  int64_t repeat = 0;  // It is added to the trial's seed.
};

// Trains trials from their start, fused, on every row of a table or of tensors. Gives each one's weights, with their
// "preprocessing" as the metadata, or nothing if it diverged or its schedule needs validation rows. It writes nothing.
// Throws RefitInterrupted.
[[nodiscard]] std::vector<std::optional<TensorFile>> refit(Sweep sweep, std::span<const Refit> trials,
                                                           const Dataset& table, const RunOptions& options,
                                                           const Machine& machine = {});

// The same for one, on the CPU. In place of giving nothing, it throws.
[[nodiscard]] TensorFile refit(const Sweep& sweep, const search::Params& params, int64_t epochs, const Dataset& table);

// Such weights with the metadata of an export. `scored` is a run of the same trial, whose own weights are not needed.
[[nodiscard]] TrainedModel refitted_model(const Sweep& sweep, const TrainedModel& scored, int64_t number,
                                          int64_t epochs, TensorFile file);

class RefitInterrupted : public std::runtime_error {
 public:
  RefitInterrupted() : std::runtime_error("training on all the rows was interrupted.") {}
};

}  // namespace hfta::tuner
