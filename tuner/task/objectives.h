#pragma once

#include "fused/core/task.h"
#include "models/dcgan.h"
#include "models/network.h"
#include "models/pointnet.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/trial_settings.h"

// What a model trains on and is scored by. An evaluation's outputs are those that `name_metrics` in tasks.h names, and
// then the model's own if the shape needs them. Validation leaves out label smoothing, class weights and penalties, so
// that the losses of all trials can be compared.
namespace hfta::tuner {

// Classification of rows or of tokens, or regression.
[[nodiscard]] fused::Task supervised_task(const models::Network& network, const TrialSettings& trial,
                                          const TaskShape& shape);

// Adds `factor` times the absolute sum of that weight, if the task has it, to the training loss.
void add_l1_penalty(fused::Task& task, std::string_view name, double factor);

[[nodiscard]] fused::Task pointnet_task(const models::PointNet& network, const TrialSettings& trial,
                                        const TaskShape& shape);

// The discriminator's phase comes first.
[[nodiscard]] fused::Task gan_task(const models::Dcgan& gan, int64_t latent);

}  // namespace hfta::tuner
