#include "tuner/task/own_task.h"

#include "tuner/model.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/task/objectives.h"

namespace hfta::tuner {

OwnModel own_model_of(const Model& model) {
  static constexpr const char* kSmoothing = "label_smoothing";
  const auto build = [model](const ModelRequest& request) {
    ModelSettings settings{model.defaults, request.shape.row, request.shape.outputs};
    for (auto& [name, value] : settings.parameters) {
      if (request.arguments.contains(name)) value = request.arguments.at(name);
    }
    TrialSettings trial;
    if (request.arguments.contains(kSmoothing))
      trial.label_smoothing = std::get<double>(request.arguments.at(kSmoothing));
    return supervised_task(model.build(settings), trial, request.shape);
  };
  using Type = OwnModel::Type;
  OwnModel own{.name = model.name,
               .arguments = {{kSmoothing, Type::kReal}},
               .code = std::make_shared<const ModelCode>(ModelCode{build})};
  for (const auto& [name, value] : model.defaults) {
    const bool is_whole = std::holds_alternative<int64_t>(value);
    own.arguments[name] = is_whole ? Type::kInteger : std::holds_alternative<double>(value) ? Type::kReal : Type::kAny;
  }
  return own;
}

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
