// hfta._core. python/hfta/_core.pyi states what each function does.
#include <csignal>

#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include "common/spelling.h"
#include "fused/capture/devices.h"
#include "fused/capture/record.h"
#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "python/core/bindings.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/cli/program.h"
#include "tuner/study/serve.h"
#include "tuner/study/study.h"

namespace hfta::python {
namespace {

namespace py = pybind11;
using tuner::InputError;

using Parts = decltype(tuner::TensorData::parts);

// As the arguments of hfta.tune.
constexpr Spelling kKeywordSpelling{
    .option = [](const std::string& name, const std::string& value) -> std::string {
      if (name == "target") return "a sweep with `data.path` and `data.target`";
      if (value.empty()) return "`" + name + "`";
      return name == "width" || name == "workers" ? name + "=" + value : fmt::format("{}={:?}", name, value);
    },
    .flag = [](const std::string& name) { return name + "=True"; },
    // hfta.tune takes no overrides, and only the name of a stored sweep can be changed without one.
    .override = [](const std::string& change) -> std::string {
      return change.starts_with("name=") ? "another `name` in the sweep" : "`hfta-tune run --set " + change + "`";
    },
    .command = [](const std::string& words) -> std::string {
      if (words == "resume") return "the same call";
      return words.starts_with("run") ? "`hfta.tune`" : Spelling().command(words);
    }};

tuner::StudyOptions options_from(const py::dict& given) {
  tuner::StudyOptions options{
      .database = given["db"].cast<std::string>(),
      .extend = given["extend"].cast<bool>(),
      .retry_failed = given["retry_failed"].cast<bool>(),
      .run = {.device = given["device"].cast<std::string>(),
              .kernels = given["kernels"].cast<std::optional<std::string>>(),
              .width = given["width"].cast<std::optional<int64_t>>(),
              .threads = given["threads"].cast<std::optional<int64_t>>().value_or(tuner::available_cores()),
              .owns_process = false,
              .workers = given["workers"].cast<std::optional<int64_t>>().value_or(0),
              .executor = given["executor"].cast<std::string>()}};
  if (const auto memory = given["memory"].cast<std::optional<std::string>>().value_or("auto"); memory != "auto") {
    options.run.memory = tuner::byte_count(memory);
    if (!options.run.memory) {
      throw InputError("memory must be a number of bytes, or a size such as \"4GiB\", but it is \"" + memory + "\".");
    }
  }
  if (!given.contains("write_payload")) return options;
  options.worker_command = given["worker_command"].cast<std::vector<std::string>>();
  options.write_payload = [&given](const std::filesystem::path& file) {
    const py::gil_scoped_acquire gil;
    given["write_payload"](py::bytes(file.string()));
  };
  return options;
}

py::dict tune(const py::object& model, const std::string& sweep, bool is_file, const Parts& data, const py::dict& given,
              const py::object& listener) {
  spelling = kKeywordSpelling;
  tuner::StudyOptions options = options_from(given);
  options.model = own_model_of(model);
  options.data = {data, rereader_of(model)};
  tuner::redirect_console([&](std::string_view line, bool is_status) {
    const py::gil_scoped_acquire gil;
    listener(py::bytes(line), is_status);
  });
  const auto restore = c10::make_scope_exit([] { tuner::redirect_console({}); });
  py::dict result;
  {
    const py::gil_scoped_release no_gil;
    const tuner::Outcome outcome =
        (is_file ? tuner::Study::from_file(sweep, options) : tuner::Study::from_text(sweep, options)).run();
    const search::Trial* winner = outcome.winner();
    if (winner != nullptr && outcome.has_weights(*winner) && outcome.ending != tuner::Ending::kInterrupted) {
      outcome.rebuild(*winner, [&](const tuner::ModelRequest& request, const tuner::Outcome::Weights& weights) {
        const py::gil_scoped_acquire gil;
        result["model_and_loss"] = model.attr("trained")(to_python(request), weights);
      });
    }
    const py::gil_scoped_acquire gil;
    result["leaderboard"] = outcome.json();
    result["table"] = py::bytes(outcome.table());
    result["is_out_of_time"] = outcome.ending == tuner::Ending::kOutOfTime;
    result["stopped_at_failure"] = outcome.ending == tuner::Ending::kTrialFailed;
  }
  return result;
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
      const auto [model, parts] = unpack(py::bytes(file.string())).cast<std::pair<py::object, Parts>>();
      return std::pair(own_model_of(model), tuner::TensorData{parts, rereader_of(model)});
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
  module.def("tune", python::tune);
  module.def("run_program", python::run_program);
  module.def("work", python::work);
  module.def("set_interrupted", [](bool is) { tuner::set_interrupt_signal(is ? SIGINT : 0); });
  module.def("refuse_recording", fused::refuse_recording);
  module.def("note_host_read", fused::note_host_read);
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
