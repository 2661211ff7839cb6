// hfta._core. python/hfta/_core.pyi states what each function does.
#include <csignal>

#include <ATen/ops/_unique.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include "fused/capture/record.h"
#include "fused/capture/shared.h"
#include "fused/core/allocator.h"
#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "fused/fuser.h"
#include "python/core/forward.h"
#include "python/core/model.h"
#include "storage/database.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text.h"
#include "tuner/cli/inputs.h"
#include "tuner/cli/program.h"
#include "tuner/cli/run_commands.h"
#include "tuner/cli/worker_commands.h"
#include "tuner/coordinate/stored_sweep.h"
#include "tuner/data/image/labels.h"
#include "tuner/data/tensor_source.h"
#include "tuner/report/json.h"
#include "tuner/report/leaderboard_text.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/task/snapshot.h"
#include "tuner/train/machine.h"

namespace hfta::python {
namespace {

namespace py = pybind11;
using tuner::InputError;

// The main rows, and then those to validate and to test on. A part that was not given has no tensors.
using Parts = std::array<tuner::Batch, 3>;

// Whole numbers are taken for classes, but ages or prices would make a model with one output for each.
void check_classes(const tuner::Sweep& sweep, const tuner::Dataset& dataset, const at::Tensor& targets) {
  if (sweep.data->task || dataset.task() != tuner::TaskKind::kClassification || targets.numel() != targets.size(0) ||
      !sweep.own_model->arguments.contains("outputs")) {
    return;
  }
  const at::Tensor distinct = std::get<0>(at::_unique(targets.cpu().clamp_min(0).to(at::kDouble), /*sorted=*/true));
  const int64_t count = distinct.numel();
  const bool are_few = dataset.outputs() <= 100;
  const bool are_all_used = dataset.outputs() <= 2 * count && 2 * count <= targets.numel();
  const double* first = distinct.const_data_ptr<double>();
  if (tuner::look_like_classes({first, first + count}) && (are_few || are_all_used)) return;
  throw InputError(fmt::format(
      "{}the targets are whole numbers up to {}, which may be classes or amounts.\nSay which with `data: {{task: "
      "classification}}` or `data: {{task: regression}}` in the sweep.",
      sweep.data->at(), dataset.outputs() - 1));
}

tuner::Dataset dataset_for(const tuner::Sweep& sweep, const Parts& given, const tuner::Rereader& reread) {
  const tuner::DataSettings& settings = *sweep.data;
  if (given[0].empty() == settings.path.empty()) {
    throw InputError(given[0].empty() ? "there is no data.\nPass tensors or a Dataset, or give the sweep a data.path."
                                      : settings.at() + "there are both data and a data.path.\nKeep one of the two.");
  }
  if (given[0].empty()) return tuner::Dataset(settings);
  std::map<tuner::Origin, tuner::Batch> parts;
  for (const auto origin : {tuner::Origin::kMain, tuner::Origin::kValidation, tuner::Origin::kTest}) {
    if (const tuner::Batch& part = given[static_cast<size_t>(origin)]; !part.empty()) parts[origin] = part;
  }
  tuner::Dataset dataset = tuner::dataset_of(parts, settings, reread);
  check_classes(sweep, dataset, given[0].back());
  return dataset;
}

tuner::RunFlags flags_from(const py::dict& options) {
  tuner::RunFlags flags{
      .database = options["db"].cast<std::string>(),
      .extend = options["extend"].cast<bool>(),
      .retry_failed = options["retry_failed"].cast<bool>(),
      .options = {.device = options["device"].cast<std::string>(),
                  .kernels = options["kernels"].cast<std::optional<std::string>>(),
                  .width = options["width"].cast<std::optional<int64_t>>(),
                  .threads = options["threads"].cast<std::optional<int64_t>>().value_or(tuner::available_cores()),
                  .owns_process = false,
                  .workers = options["workers"].cast<std::optional<int64_t>>().value_or(0),
                  .executor = options["executor"].cast<std::string>()}};
  if (const auto memory = options["memory"].cast<std::optional<std::string>>().value_or("auto"); memory != "auto") {
    flags.options.memory = tuner::byte_count(memory);
    if (!flags.options.memory) {
      throw InputError("memory must be a number of bytes, or a size such as \"4GiB\", but it is \"" + memory + "\".");
    }
  }
  if (!options.contains("pack")) return flags;
  flags.program = options["program"].cast<std::vector<std::string>>();
  flags.pack = [&options](const std::filesystem::path& file) {
    const py::gil_scoped_acquire gil;
    options["pack"](py::bytes(file.string()));
  };
  return flags;
}

// Call it without the GIL.
void add_winner(py::dict& result, const py::object& model, const tuner::Outcome& outcome, const search::Trial& trial,
                const tuner::TaskShape& shape, const std::filesystem::path& database) {
  const std::filesystem::path folder = storage::Database(database).checkpoint_folder(outcome.results.sweep);
  const std::string& checkpoint = outcome.results.runs[trial.number][0].checkpoint;
  if (checkpoint.empty()) return;
  std::map<std::string, at::Tensor> weights;
  for (const auto& [name, tensor] : tuner::read_snapshot(folder / checkpoint).weights) weights[name] = tensor;
  fused::with_generator(c10::kCPU, tuner::trial_settings(outcome.sweep, trial.params).seed, [&] {
    const py::gil_scoped_acquire gil;
    const py::tuple both =
        model.attr("trained")(to_python(tuner::model_request(outcome.sweep, trial.params, shape)), weights);
    result["model"] = both[0];
    result["loss"] = both[1];
  });
}

py::dict tune(const py::object& model, const std::string& file, const std::optional<std::string>& text,
              const Parts& data, const py::dict& options, const py::object& listener) {
  const auto start = std::chrono::steady_clock::now();
  const tuner::OwnModel own = own_model_of(model);
  const tuner::Rereader reread = rereader_of(model);
  const tuner::RunFlags flags = flags_from(options);
  tuner::redirect_console([&](std::string_view line, bool is_status) {
    const py::gil_scoped_acquire gil;
    listener(py::bytes(line), is_status);
  });
  const auto restore = c10::make_scope_exit([] {
    tuner::redirect_console({});
    fused::lift_host_memory_limit();
  });
  py::dict result;
  {
    const py::gil_scoped_release no_gil;
    fused::use_one_core();
    tuner::Sweep sweep =
        tuner::parse_sweep_for(own, text ? *text : tuner::read_text(file, tuner::kSweepFileLimit), file);
    sweep.checkpoints.keep = std::max<int64_t>(sweep.checkpoints.keep, 1);
    tuner::say_remarks(sweep);
    tuner::check_runnable(sweep);
    sweep.data->memory = tuner::memory_to_read(flags.options);
    tuner::keep_stored_reading(sweep, flags.database);
    const tuner::Dataset dataset = dataset_for(sweep, data, reread);
    const tuner::Outcome outcome = tuner::run_sweep(std::move(sweep), dataset, flags, start);

    const tuner::Leaderboard leaderboard(outcome.results);
    if (const tuner::Standing* winner = leaderboard.winner(); winner && outcome.ending != tuner::Ending::kInterrupted) {
      add_winner(result, model, outcome, *winner->trial, dataset.shape(), flags.database);
    }
    const py::gil_scoped_acquire gil;
    result["leaderboard"] = tuner::leaderboard_json(leaderboard, tuner::select(leaderboard, {}));
    result["table"] = py::bytes(tuner::leaderboard_text(outcome.results));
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
  return tuner::run_program(static_cast<int>(argv.size()), argv.data(), load_model, program);
}

int work(const std::vector<std::string>& words, const py::object& unpack, const std::vector<std::string>& program) {
  const auto read_parcel = [&](const std::filesystem::path& file) {
    const py::gil_scoped_acquire gil;
    try {
      const auto [model, parts] = unpack(py::bytes(file.string())).cast<std::pair<py::object, Parts>>();
      return tuner::Parcel{own_model_of(model),
                           std::bind(dataset_for, std::placeholders::_1, parts, rereader_of(model))};
    } catch (const py::error_already_set& error) {
      throw InputError("it cannot load the model: " + describe(error));
    }
  };
  const py::gil_scoped_release no_gil;
  return tuner::worker_command(words, {.program = program}, read_parcel).value();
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
