#include "tuner/study/startup.h"

#include <ATen/ops/_unique.h>
#include <fmt/format.h>
#include <mutex>

#include "common/spelling.h"
#include "fused/core/errors.h"
#include "search/plan.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/data/image/labels.h"
#include "tuner/sweep/metrics.h"
#include "tuner/task/model_probe.h"
#include "tuner/task/tasks.h"
#include "tuner/train/device_fault.h"
#include "tuner/train/scoring.h"

namespace hfta::tuner {
namespace {

// Whole numbers are taken for classes, but ages or prices would make a model with one output for each.
void check_classes(const Sweep& sweep, const Dataset& dataset, const at::Tensor& targets) {
  if (sweep.data->task || dataset.task() != TaskKind::kClassification || targets.numel() != targets.size(0) ||
      !sweep.own_model->arguments.contains("outputs")) {
    return;
  }
  const at::Tensor distinct = std::get<0>(at::_unique(targets.cpu().clamp_min(0).to(at::kDouble), /*sorted=*/true));
  const int64_t count = distinct.numel();
  const bool are_few = dataset.outputs() <= 100;
  const bool are_all_used = dataset.outputs() <= 2 * count && 2 * count <= targets.numel();
  const double* first = distinct.const_data_ptr<double>();
  if (look_like_classes({first, first + count}) && (are_few || are_all_used)) return;
  throw InputError(fmt::format(
      "{}the targets are whole numbers up to {}, which may be classes or amounts.\nSay which with `data: {{task: "
      "classification}}` or `data: {{task: regression}}` in the sweep.",
      sweep.data->at(), dataset.outputs() - 1));
}

// Makes each loader once.
LoaderOf remembered(std::function<Loader(const search::Params&)> make) {
  struct Made {
    std::mutex mutex;
    std::map<search::Params, std::shared_ptr<const Loader>> loaders;
  };
  return [make = std::move(make), made = std::make_shared<Made>()](const search::Params& arguments) {
    const std::scoped_lock lock(made->mutex);
    std::shared_ptr<const Loader>& loader = made->loaders[arguments];
    return loader ? loader : loader = std::make_shared<const Loader>(make(arguments));
  };
}

bool ranks_by_classes(const Sweep& sweep) {
  const auto metric = std::ranges::find(kMetrics, sweep.metric.name, &MetricSpec::name);
  return metric != kMetrics.end() && metric->task == TaskKind::kClassification &&
         !sweep.own_model->measures(metric->name);
}

}  // namespace

void say_remarks(const std::vector<std::string>& notices, const std::vector<std::string>& warnings) {
  for (const std::string& notice : notices) say("note: " + notice);
  for (const std::string& warning : warnings) say("warning: " + warning);
}

OwnModel find_model(const Sweep& sweep, const storage::Database& database, const StudyOptions& options) {
  const OwnModel& stored = *sweep.own_model;
  if (options.model && options.model->name == stored.name && !sweep.data->path.empty()) return *options.model;
  if (stored.file.empty() || !options.load_model) {
    throw InputError(
        fmt::format("this program does not have {}, the model of the sweep \"{}\".\n"
                    "Go on with the program that started it. If that called hfta.tune, make that call again.",
                    stored.name, sweep.name));
  }
  const std::filesystem::path file = (database.path().parent_path() / stored.file).lexically_normal();
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) {
    throw InputError(
        fmt::format("{}: the model of the sweep \"{}\" is not there.\nPut it back, or use {} "
                    "with a sweep file that says where it is.",
                    file.string(), sweep.name, spelling.command("run")));
  }
  say(fmt::format("Running {}, which the database names for the model {}.", file.string(), stored.name));
  return options.load_model(file, stored.name);
}

Dataset load_data(const Sweep& sweep, const std::optional<TensorData>& tensors) {
  if (!tensors) return Dataset(*sweep.data);
  const auto& [given, reread, makers] = *tensors;
  DataSettings settings = *sweep.data;
  const bool is_given = !given[0].empty() || makers[0];
  if (is_given != settings.path.empty()) {
    throw InputError(
        is_given ? settings.at() + "there are both data and a data.path.\nKeep one of the two."
                 : "there is no data.\nPass tensors, a Dataset or a DataLoader, or give the sweep a data.path.");
  }
  if (!is_given) return Dataset(settings);
  // The targets of such a loss are reals.
  if (!settings.task && sweep.own_model->has_binary_loss && ranks_by_classes(sweep))
    settings.task = TaskKind::kClassification;
  const int64_t room = std::min(std::min(usable_host_memory(), settings.memory) / 8, int64_t{2} << 30);
  std::map<Origin, Batch> parts;
  std::map<Origin, LoaderOf> loaders;
  for (const auto origin : {Origin::kMain, Origin::kValidation, Origin::kTest}) {
    if (const Batch& part = given[static_cast<size_t>(origin)]; !part.empty()) parts[origin] = part;
    if (const auto& make = makers[static_cast<size_t>(origin)]) {
      loaders[origin] =
          remembered([make, sweep, room](const search::Params& arguments) { return make(arguments, sweep, room); });
    }
  }
  const search::Params first =
      loaders.empty() ? search::Params()
                      : loader_arguments(sweep, search::typical_trials(sweep.search, kTrialsToTry).at(0).params);
  Dataset dataset = dataset_of(parts, settings, reread, loaders, first);
  if (!given[0].empty()) check_classes(sweep, dataset, given[0].back());
  return dataset;
}

void describe_and_check_data(const Sweep& sweep, const Dataset& dataset) {
  say(dataset.description());
  say_remarks(dataset.notices(), dataset.warnings());
  if (sweep.ensemble && dataset.columns().empty()) {
    throw InputError(sweep.places.at("ensemble") + ": only a table can have an ensemble.\nRemove it.");
  }
  check_task(sweep, dataset.task());
  say_remarks(check_metrics(sweep, dataset));
  check_models(sweep, dataset.shape());
}

Machine claim_tested_machine(const RunOptions& options, const Dataset& dataset, const Sweep& sweep) {
  const bool has_workers = place_workers(options, sweep.slurm, find_gpus(options.device)).count() > 0;
  if (has_workers || find_device(options.device).is_cpu()) return claim_machine(options, dataset, sweep.slurm);

  const c10::Device gpu = find_device(options.device);
  std::string fault;
  try {
    Machine machine = claim_machine(options, dataset, sweep.slurm);
    if (fault = find_device_fault(gpu, sweep, dataset, options); fault.empty()) {
      say("Using " + gpu.str() + ", with up to " + bytes_text(machine.memory) + ". The data " +
          (machine.prefetches ? "would take over half of that, so it is prefetched from the host." : "stays on it."));
      return machine;
    }
  } catch (const c10::Error& error) {
    fault = fused::first_line_of(error);
  }
  const std::string cause = gpu.str() + " failed a check of a few steps: " + fault + ".";
  if (options.device != "auto")
    throw InputError(cause + "\nNothing was stored. Use another GPU, or " + spell("device", "cpu") + ".");
  say("warning: " + cause + "\nSo the sweep trains on the CPU.");
  return claim_cpu_instead(options, dataset);
}

}  // namespace hfta::tuner
