#include "python/core/calls.h"
#include "tuner/base/error.h"

namespace hfta::python {
namespace {

namespace py = pybind11;

fused::StepFunction step_function(const Held& task, const char* method) {
  return [task, method](const fused::Batch& batch) {
    return in_python([&] { return task->attr(method)(batch).cast<std::vector<at::Tensor>>(); });
  };
}

fused::Findings around_pass(const Held& task, uint64_t key, bool is_watched, const std::function<void()>& pass) {
  fused::Findings findings;
  const auto end = [&] {
    std::tie(findings.refusal, findings.has_left_tensors, findings.switched) =
        in_python([&] { return task->attr("end_pass")().cast<std::tuple<std::string, bool, std::string>>(); });
  };
  const auto run = [&] {
    in_python([&] { task->attr("begin_pass")(key, is_watched); });
    try {
      pass();
    } catch (...) {
      end();
      throw;
    }
    end();
  };
  is_watched || in_python([&] { return task->attr("needs_lock")().cast<bool>(); }) ? with_shared_state_locked(run)
                                                                                   : run();
  return findings;
}

std::vector<fused::NamedTensor> save_state(const Held& task) {
  return in_python_alone([&] { return named_tensors(task->attr("save_state")()); });
}

void load_state(const Held& task, std::span<const fused::NamedTensor> tensors) {
  with_shared_state_locked([&] { in_python([&] { task->attr("load_state")(by_name(tensors)); }); });
}

tuner::Means score(const Held& model, const tuner::ModelRequest& request, fused::Array& array,
                   tuner::BatchSource& batches, fused::Array::OutputReader read) {
  const size_t read_outputs = read ? 1 : 0;
  std::exception_ptr failure;  // Python would not give the engine's own errors back as they are.
  const auto without_gil = [&](const auto& work) {
    const py::gil_scoped_release no_gil;
    try {
      return work();
    } catch (const py::error_already_set&) {
      throw;
    } catch (...) {
      failure = std::current_exception();
      throw;
    }
  };
  const auto sweep = [&](const py::object& visit) {
    const auto show = [&, also = std::exchange(read, {})](const fused::Batch& batch, const fused::Evaluated& got) {
      if (also) also(batch, got);
      const py::gil_scoped_acquire gil;
      visit(batch, got.means, got.others.size() > read_outputs ? std::optional(got.others[0]) : std::nullopt);
    };
    without_gil([&] {
      return array.evaluate(batches.steps_per_epoch(), [&](int64_t index) { return batches.at(0, index); }, show);
    });
  };
  const auto weights_of = [&](int64_t slot) { return without_gil([&] { return by_name(array.weights(slot)); }); };
  try {
    return in_python([&] {
      return model
          ->attr("score")(to_python(request), py::cpp_function(sweep), batches.steps_per_epoch(),
                          py::cpp_function(weights_of))
          .cast<tuner::Means>();
    });
  } catch (const fused::ModelError&) {
    if (failure) std::rethrow_exception(failure);
    throw;
  }
}

fused::Task task_of(py::object object) {
  const Held held = hold(std::move(object));
  fused::Task task{
      .phases = {{.run = step_function(held, "train")}},
      .evaluate = step_function(held, "evaluate"),
      .set_mode = [held](fused::Mode mode) { in_python([&] { held->attr("set_mode")(mode == fused::Mode::kTrain); }); },
      .shared = held->attr("shared").cast<std::vector<at::Tensor>>(),
      .after_pass = [held] { in_python([&] { held->attr("take_back_buffers")(); }); },
      .around_pass = std::bind_front(around_pass, held),
      .save_state = std::bind_front(save_state, held),
      .load_state = std::bind_front(load_state, held),
      .saves_all_state = true,
      .place = held->attr("place").cast<std::string>()};
  for (auto& [name, tensor] : named_tensors(held->attr("weights"))) {
    if (tensor.requires_grad()) task.phases[0].trains.push_back(name);
    task.weights.push_back({std::move(name), std::move(tensor)});
  }
  return task;
}

tuner::ModelCode code_of(const Held& model) {
  using tuner::Batch, tuner::ModelRequest;
  tuner::ModelCode code{
      .build =
          [model](const ModelRequest& request) {
            return in_python([&] { return task_of(model->attr("task")(to_python(request))); });
          },
      .find_scoring =
          [model](const ModelRequest& request, const Batch& first, const Batch& second, int64_t rows) {
            return static_cast<tuner::OwnModel::Scoring>(in_python(
                [&] { return model->attr("find_scoring")(to_python(request), first, second, rows).cast<int>(); }));
          },
      .score = std::bind_front(score, model),
      .source_digest =
          [model] { return in_python([&] { return model->attr("source_digest")().cast<std::string>(); }); }};
  using Names = std::vector<std::string>;
  code.find_metrics = [model](const ModelRequest& request, const Batch& batch) {
    return in_python([&] { return model->attr("find_metrics")(to_python(request), batch).cast<Names>(); });
  };
  if (model->attr("has_optimizer").cast<bool>()) add_optimizer(code, model);
  if (model->attr("data").attr("takes_parameters").cast<bool>()) {
    code.loader_arguments = [model](const search::Params& arguments) {
      return in_python_alone<tuner::InputError>(
          [&] { return model->attr("loader_arguments")(tuner::to_json(arguments)).cast<Names>(); });
    };
  }
  return code;
}

}  // namespace

tuner::OwnModel own_model_of(const py::object& model) {
  using Names = std::vector<std::string>;
  tuner::OwnModel own{.name = model.attr("name").cast<std::string>(),
                      .required = model.attr("required").cast<Names>(),
                      .takes_any = model.attr("takes_any").cast<bool>(),
                      .has_loss = model.attr("has_loss").cast<bool>(),
                      .metrics = model.attr("metric_names").cast<Names>(),
                      .of_loss = model.attr("of_loss").cast<Names>(),
                      .needed_by_loss = model.attr("needed_by_loss").cast<Names>(),
                      .place_of_loss = model.attr("place_of_loss").cast<std::string>(),
                      .beside_step = model.attr("beside_step").cast<Names>(),
                      .has_binary_loss = model.attr("has_binary_loss").cast<bool>(),
                      .has_step = model.attr("has_step").cast<bool>(),
                      .has_optimizer = model.attr("has_optimizer").cast<bool>(),
                      .has_loader = model.attr("has_loader").cast<bool>(),
                      .has_search = model.attr("has_search").cast<bool>(),
                      .code = std::make_shared<const tuner::ModelCode>(code_of(hold(model)))};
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
                       request.shape.needs_outputs, request.shape.class_weights, request.measures_in_step,
                       request.fixed_rows);
}

std::string describe(const py::error_already_set& error) {
  const py::object trace = error.trace() ? error.trace() : py::none();
  return py::module_::import("hfta._errors").attr("describe")(error.value(), trace).cast<std::string>();
}

}  // namespace hfta::python
