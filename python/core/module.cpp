// hfta._core. python/hfta/_core.pyi states what each function does.
#include <csignal>

#include <c10/util/ScopeExit.h>
#include "common/spelling.h"
#include "fused/capture/devices.h"
#include "fused/capture/record.h"
#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "python/core/calls.h"
#include "python/core/options.h"
#include "search/plan.h"
#include "storage/scores.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/cli/program.h"
#include "tuner/study/serve.h"
#include "tuner/study/study.h"
#include "tuner/sweep/yaml/scalars.h"
#include "tuner/sweep/yaml/yaml.h"
#include "tuner/task/model_probe.h"

namespace hfta::python {
namespace {

namespace py = pybind11;
using tuner::InputError;

// Its mean over its runs, for each epoch that it has finished.
std::vector<storage::Metrics> epochs_of(const storage::Results& results, int64_t number) {
  std::vector<storage::Metrics> epochs(results.trials.at(number).scores.size());
  for (int64_t epoch = 0; storage::Metrics& metrics : epochs)
    metrics = storage::metrics_at(results.runs[number], ++epoch);
  return epochs;
}

// `search` is an hfta._optuna.Search.
search::Decision decide(const Held& search, const storage::Results& results) {
  const auto trial_at = [&](int64_t number) {
    return std::pair(std::string(to_text(results.trials.at(number).state)), epochs_of(results, number));
  };
  using Answer = std::tuple<std::vector<std::string>, std::vector<int64_t>, std::vector<std::pair<int64_t, int64_t>>>;
  Answer answer;
  with_shared_state_locked([&] {
    const py::gil_scoped_acquire gil;
    answer = search->attr("decide")(results.trials.size(), py::cpp_function(trial_at)).cast<Answer>();
  });
  const auto& [added, pruned, trained] = answer;
  search::Decision decision{.prune = pruned};
  for (const std::string& json : added) {
    search::Params& params = decision.add.emplace_back().params;
    const tuner::Node values = tuner::parse_yaml(json, [](int /*line*/) { return std::string("a suggestion"); });
    for (const tuner::Node& value : values.children) params[value.key] = tuner::read_untyped(value);
  }
  for (const auto& [number, epochs] : trained) decision.train.push_back({number, epochs});
  return decision;
}

std::string first_arguments(const py::object& model, const std::string& text, bool is_file) {
  const std::array<std::string, 1> any_metric = {"metric=val_loss"};  // The model may yet prove to have others.
  spelling = kKeywordSpelling;
  const tuner::Sweep sweep = tuner::parse_sweep_for(own_model_of(model), is_file ? tuner::read_sweep_text(text) : text,
                                                    is_file ? text : "", any_metric);
  return tuner::to_json(own_arguments(sweep, search::typical_trials(sweep.search, tuner::kTrialsToTry).at(0).params));
}

tuner::Outcome tune(const py::object& model, const std::string& sweep, bool is_file, const py::dict& given,
                    const py::object& listener) {
  spelling = kKeywordSpelling;
  tuner::StudyOptions options = options_from(given);
  options.model = own_model_of(model);
  options.data = data_of(model);
  if (given.contains("search")) options.decide = std::bind_front(decide, hold(given["search"]));
  if (given.contains("on_epoch")) {
    options.on_epoch = [tell = hold(given["on_epoch"])](const search::Trial& trial, int64_t epoch,
                                                        const auto& metrics) {
      in_python([&] { (*tell)(trial.number, tuner::to_json(trial.params), epoch, metrics); });
    };
  }
  const auto restore = console_to(listener);
  const py::gil_scoped_release no_gil;
  return (is_file ? tuner::Study::from_file(sweep, options) : tuner::Study::from_text(sweep, options)).run();
}

// What `model.trained` gives.
py::object trained(const tuner::Outcome& outcome, const py::object& model, int64_t number, bool refits,
                   const py::object& listener) {
  py::object result;
  const tuner::Outcome::Build build = [&](const tuner::ModelRequest& request, const tuner::Outcome::Weights& weights) {
    const py::gil_scoped_acquire gil;
    result = model.attr("trained")(to_python(request), weights);
  };
  const auto restore = console_to(listener);
  const search::Trial& trial = outcome.results.trials.at(number);
  {
    const py::gil_scoped_release no_gil;
    refits ? outcome.refit(trial, build) : outcome.rebuild(trial, build);
  }
  return result;
}

void bind_outcome(py::module_& module) {
  using tuner::Ending, tuner::Outcome;
  py::class_<Outcome>(module, "Outcome", py::module_local())
      .def("leaderboard", &Outcome::json)
      .def("table", [](const Outcome& self) { return py::bytes(self.table()); })
      .def("winner", [](const Outcome& self) { return storage::winner(self.results); })
      .def("has_weights",
           [](const Outcome& self, int64_t number) { return self.has_weights(self.results.trials.at(number)); })
      .def("epochs_of", [](const Outcome& self, int64_t number) { return epochs_of(self.results, number); })
      .def("was_interrupted", [](const Outcome& self) { return self.ending == Ending::kInterrupted; })
      .def("is_out_of_time", [](const Outcome& self) { return self.ending == Ending::kOutOfTime; })
      .def("stopped_at_failure", [](const Outcome& self) { return self.ending == Ending::kTrialFailed; })
      .def("trained", trained);
}

int run_program(const std::vector<std::string>& words, const py::object& load,
                const std::vector<std::string>& program) {
  std::vector<const char*> argv = {"hfta-tune"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  const auto load_model = [&](const std::filesystem::path& file, const std::string& name) {
    const py::gil_scoped_acquire gil;
    try {
      tuner::OwnModel model = own_model_of(load(py::bytes(file.string()), name));
      model.name = name;
      model.file = file;
      return model;
    } catch (const py::error_already_set& error) {
      throw InputError(file.string() + ": " + name + " cannot be loaded: " + describe(error));
    }
  };
  const py::gil_scoped_release no_gil;
  return tuner::run_program(static_cast<int>(argv.size()), argv.data(),
                            {.load_model = load_model, .worker_command = program});
}

int work(const std::vector<std::string>& words, const py::object& unpack, const std::vector<std::string>& program) {
  spelling = kKeywordSpelling;
  const auto read_payload = [&](const std::filesystem::path& file) {
    const py::gil_scoped_acquire gil;
    try {
      const py::object model = unpack(py::bytes(file.string()));
      return std::pair(own_model_of(model), data_of(model));
    } catch (const py::error_already_set& error) {
      throw InputError("it cannot load the model: " + describe(error));
    }
  };
  const py::gil_scoped_release no_gil;
  return tuner::serve(words, {.worker_command = program}, read_payload).value();
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const InputError& error) {
    py::set_error(PyExc_ValueError, error.what());
  } catch (const storage::Refusal& error) {
    py::set_error(PyExc_ValueError, error.what());
  } catch (const c10::Error& error) {
    py::set_error(PyExc_RuntimeError, error.what_without_backtrace());
  }
}

}  // namespace
}  // namespace hfta::python

PYBIND11_MODULE(_core, module) {
  using namespace hfta;
  pybind11::register_local_exception_translator(python::translate);
  python::bind_outcome(module);
  module.def("tune", python::tune);
  module.def("first_arguments", python::first_arguments);
  module.def("run_program", python::run_program);
  module.def("work", python::work);
  module.def("set_interrupted", [](bool is) { tuner::set_interrupt_signal(is ? SIGINT : 0); });
  python::bind_recording(module);
  python::bind_tables(module);
  module.def(
      "move_shared", [](const fused::Batch& tensors, c10::Device device) { fused::move_shared(tensors, device); },
      pybind11::call_guard<pybind11::gil_scoped_release>());
  module.def("call_with_gpu_seed", [](uint64_t seed, const pybind11::object& function) {
    pybind11::object result;
    fused::with_generator(c10::kCUDA, seed, [&] { result = function(); });
    return result;
  });
  python::bind_forward(module);
}
