#include "tuner/model.h"

#include "tuner/cli/program.h"
#include "tuner/task/objectives.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {
namespace {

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

}  // namespace

int run_with_model(int argc, const char* const* argv, const Model& model) {
  return run_program(argc, argv, {.model = own_model_of(model)});
}

}  // namespace hfta::tuner
