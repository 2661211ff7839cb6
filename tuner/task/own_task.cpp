#include "tuner/task/own_task.h"

#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {

bool has_task_metrics(const Sweep& sweep) {
  const std::string& objective = sweep.metric.name;
  return !sweep.own_model->has_loss ||
         (objective != "train_loss" && objective != "val_loss" && !sweep.own_model->measures(objective));
}

ModelRequest model_request(const Sweep& sweep, const search::Params& params, const TaskShape& shape) {
  const OwnModel& model = *sweep.own_model;
  return {.arguments = own_arguments(sweep, params),
          .shape = shape,
          .with_task_metrics = has_task_metrics(sweep),
          .measures_in_step = model.scoring == OwnModel::Scoring::kInStep,
          .fixed_rows = model.has_fixed_rows ? trial_settings(sweep, params).batch_size : 0};
}

}  // namespace hfta::tuner
