#include "tuner/run/problem.h"

#include <ATen/Context.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "tuner/input/error.h"

namespace hfta::tuner {
namespace {

const std::map<std::string, fused::Backend> kBackends = {
    {"lanes", fused::Backend::kLanes}, {"aten", fused::Backend::kAten}, {"unfused", fused::Backend::kUnfused}};

const std::map<std::string, fused::Kernels> kKernels = {
    {"auto", fused::Kernels::kAuto}, {"lanes", fused::Kernels::kLanes}, {"aten", fused::Kernels::kAten}};

// N of "cuda:N", and 0 for "cuda".
std::optional<size_t> cuda_index(std::string_view name) {
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  size_t index = 0;
  const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), index);
  if (error != std::errc() || end != name.end()) return std::nullopt;
  return index;
}

}  // namespace

c10::Device find_device(const std::string& name) {
  if (name == "auto" || name == "cpu") return c10::kCPU;
  const std::optional<size_t> index = cuda_index(name);
  if (!index) throw InputError(fmt::format("--device: \"{}\" is not a device.\nUse auto, cpu, cuda or cuda:N.", name));
  if (!at::hasCUDA()) {
    throw InputError(fmt::format(
        "--device {}: no CUDA GPU was found, or this build's LibTorch is for the CPU only.\nUse --device cpu.", name));
  }
  if (*index >= at::getNumGPUs()) {
    throw InputError(fmt::format("--device {}: the last GPU here is cuda:{}.", name, at::getNumGPUs() - 1));
  }
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(*index)};
}

std::string to_text(fused::Backend backend) {
  return std::ranges::find_if(kBackends, [&](const auto& entry) { return entry.second == backend; })->first;
}

fused::Backend backend_from_text(const std::string& text) { return kBackends.at(text); }

Problem::Problem(Sweep sweep, const Dataset& dataset, const RunOptions& options)
    : sweep_(std::move(sweep)),
      shape_{.kind = dataset.task(), .inputs = dataset.inputs(), .outputs = dataset.outputs()},
      options_{.device = find_device(options.device),
               .kernels = kKernels.at(options.kernels.value_or("auto")),
               .width = options.width.value_or(0),
               .threads = options.threads} {
  for (int64_t fold = 0; fold < dataset.folds(); ++fold) folds_.push_back(dataset.fold(fold, options_.device));
}

TrainingBatches Problem::batches(const Feed& feed) const {
  return {fold(feed).train,
          {.seed = sweep_.search.seed,
           .batch_size = feed.batch_size,
           .steps_per_epoch = sweep_.steps_per_epoch.value_or(0)}};
}

Feed Problem::feed(const search::Params& params, int64_t run) const {
  const int64_t fold = run / sweep_.repeats;
  return {.fold = fold,
          .batch_size = std::min(trial_settings(sweep_, params).batch_size, folds_.at(fold).train.size())};
}

fused::Recipe Problem::recipe(const search::Params& params, int64_t run) const {
  TrialSettings trial = trial_settings(sweep_, params);
  trial.seed += run % sweep_.repeats;
  return make_recipe(trial, shape_, batches(feed(params, run)).steps_per_epoch());
}

std::shared_ptr<fused::Fuser> Problem::fuser(const Feed& feed) {
  const std::pair sizes = {batches(feed).sizes(), evaluation_sizes(fold(feed))};
  std::shared_ptr<fused::Fuser>& fuser = fusers_[sizes];
  if (!fuser) {
    const auto make = [rows = folds_.front().train](int64_t count, int64_t variant) {
      return example_batch(rows, count, variant);
    };
    fuser = std::make_shared<fused::Fuser>(
        options_, fused::Examples{.train_rows = sizes.first, .evaluate_rows = sizes.second, .make = make});
  }
  return fuser;
}

}  // namespace hfta::tuner
