#include "tuner/train/device_fault.h"

#include "fused/core/errors.h"
#include "fused/device_check.h"
#include "search/plan.h"
#include "tuner/data/batches.h"
#include "tuner/task/tasks.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

std::string find_device_fault(c10::Device gpu, const Sweep& sweep, const Dataset& dataset, const RunOptions& options) {
  constexpr int64_t kTrials = 4;
  constexpr int64_t kRows = 6;  // Few, since a model that needs a GPU is slow on one core.
  std::vector<fused::Recipe> recipes;
  for (const search::Trial& trial : search::typical_trials(sweep.search, kTrials)) {
    recipes.push_back(make_recipe(sweep, trial.params, 0, dataset.shape(), 1));
  }
  const fused::Examples examples{{kRows}, {kRows}, std::bind_front(example_batch, dataset.fold(0).train)};
  return fused::find_device_fault(recipes, examples, {.device = gpu, .kernels = kernels_of(options)});
}

std::string lasting_error(c10::Device device) {
  try {
    if (!device.is_cpu()) fused::current_stream(device).synchronize();
    return {};
  } catch (const std::exception& error) {
    return fused::first_line_of(error);
  }
}

}  // namespace hfta::tuner
