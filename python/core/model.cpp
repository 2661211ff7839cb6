#include "python/core/model.h"

#include "fused/errors.h"
#include "fused/graph/hook.h"
#include "fused/random.h"

namespace hfta::python {
namespace {

namespace py = pybind11;

// A Python object that any thread may copy or drop.
using Held = std::shared_ptr<const py::object>;

Held hold(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

template <typename Work>
auto in_python(const Work& work) {
  const py::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const py::error_already_set& error) {
    throw fused::ModelError(describe(error));
  }
}

fused::StepFunction step_function(const Held& task, const char* method) {
  return [task, method](const fused::Batch& batch) {
    const bool is_watched = fused::Hook::is_observed();
    std::vector<at::Tensor> outputs;
    const auto run = [&] {
      in_python([&] { outputs = task->attr(method)(batch, is_watched).cast<std::vector<at::Tensor>>(); });
    };
    // A watched step looks for draws from Python's generators, which a build seeds. Builds hold this lock too.
    is_watched ? fused::with_generator(c10::kCPU, 0, run) : run();
    return outputs;
  };
}

fused::Task task_of(py::object object) {
  const Held held = hold(std::move(object));
  fused::Task task{
      .phases = {{.run = step_function(held, "train")}},
      .evaluate = step_function(held, "evaluate"),
      .set_mode = [held](fused::Mode mode) { in_python([&] { held->attr("set_mode")(mode == fused::Mode::kTrain); }); },
      .shared = held->attr("shared").cast<std::vector<at::Tensor>>(),
      .after_pass = [held] { in_python([&] { held->attr("take_back_buffers")(); }); }};
  for (auto& [name, tensor] : held->attr("weights").cast<std::vector<std::pair<std::string, at::Tensor>>>()) {
    if (tensor.requires_grad()) task.phases[0].trains.push_back(name);
    task.weights.push_back({std::move(name), std::move(tensor)});
  }
  return task;
}

}  // namespace

tuner::OwnModel own_model_of(const py::object& model) {
  using Names = std::vector<std::string>;
  const auto build = [held = hold(model)](const tuner::ModelRequest& request) {
    return in_python([&] { return task_of(held->attr("task")(to_python(request))); });
  };
  tuner::OwnModel own{.name = model.attr("name").cast<std::string>(),
                      .required = model.attr("required").cast<Names>(),
                      .takes_any = model.attr("takes_any").cast<bool>(),
                      .has_loss = model.attr("has_loss").cast<bool>(),
                      .metrics = model.attr("metric_names").cast<Names>(),
                      .code = std::make_shared<const tuner::ModelCode>(tuner::ModelCode{build})};
  using Type = tuner::OwnModel::Type;
  for (const auto& [name, type] : model.attr("arguments").cast<std::map<std::string, std::string>>()) {
    own.arguments[name] = type == "float" ? Type::kReal : type == "int" ? Type::kInteger : Type::kAny;
  }
  return own;
}

py::object to_python(const tuner::ModelRequest& request) {
  return py::module_::import("hfta._model")
      .attr("Request")(tuner::to_json(request.arguments), request.shape.inputs(), request.shape.outputs,
                       request.shape.kind == tuner::TaskKind::kClassification, request.with_task_metrics,
                       request.shape.needs_outputs, request.shape.class_weights);
}

std::string describe(const py::error_already_set& error) {
  const py::object trace = error.trace() ? error.trace() : py::none();
  return py::module_::import("hfta._errors").attr("describe")(error.value(), trace).cast<std::string>();
}

}  // namespace hfta::python
