#include "tuner/task/prediction.h"

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "common/spelling.h"
#include "fused/capture/capture.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/data/batches.h"
#include "tuner/data/table/load_table.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/task/tasks.h"

namespace hfta::tuner {
namespace {

void load_weights(const fused::Task& task, const TensorFile& file) {
  const auto fits = [&](const fused::NamedTensor& weight) {
    return file.tensors.contains(weight.name) && file.tensors.at(weight.name).sizes() == weight.tensor.sizes();
  };
  std::vector<fused::NamedTensor> state;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(fused::kStatePrefix)) state.push_back({name, tensor});
  }
  const auto is_state = [](const fused::NamedTensor& one) { return one.name.starts_with(fused::kStatePrefix); };
  const size_t plain_weights = task.weights.size() - std::ranges::count_if(task.weights, is_state);
  if (plain_weights + state.size() != file.tensors.size() || !std::ranges::all_of(task.weights, fits)) {
    throw InputError(
        "the trial's weights do not fit the model's code as it is now.\nPut back the code that it trained with.");
  }
  for (const auto& [name, tensor] : task.weights) tensor.copy_(file.tensors.at(name));
  task.load_state(state);
}

}  // namespace

at::Tensor predict(const Sweep& sweep, const search::Params& params, std::span<const TensorFile> runs,
                   const Columns& columns) {
  constexpr int64_t kMostRows = 1024, kMostInputs = 1 << 22;  // Of one batch.
  TaskShape shape = shape_of_columns(columns);
  const int64_t at_once = std::clamp<int64_t>(kMostInputs / shape.inputs(), 1, kMostRows);
  shape.needs_outputs = true;
  const fused::Task task = fused::build_task(make_recipe(sweep, params, 0, shape, 1), c10::kCPU);
  task.set_mode(fused::Mode::kEvaluate);
  const c10::NoGradGuard no_grad;
  const int64_t rows = std::ssize(columns.inputs.front().values);
  const at::Tensor sums = at::zeros({rows, shape.outputs}, at::kDouble);
  for (const TensorFile& run : runs) {
    load_weights(task, run);
    const Preprocessing preprocessing(columns, run.metadata.at("preprocessing"));
    for (int64_t first = 0; first < rows; first += at_once) {
      std::vector<int64_t> chosen(std::min(at_once, rows - first));
      std::iota(chosen.begin(), chosen.end(), first);
      const Batch batch = blank_batch(shape, std::ssize(chosen));
      preprocessing.write_features(chosen, batch[0].data_ptr<float>());
      at::Tensor outputs;
      task.around_pass(first, /*is_watched=*/false, [&] { outputs = task.evaluate(batch).back().to(at::kDouble); });
      if (outputs.dim() != 2 || outputs.size(0) != std::ssize(chosen) || outputs.size(1) != shape.outputs) {
        throw InputError(fmt::format(
            "the model gives {} for {} rows, but a prediction needs {} for each.\n"
            "Use {}, and apply the model in code of your own.",
            c10::str(outputs.sizes()), chosen.size(), counted(shape.outputs, "number"), spelling.command("export")));
      }
      sums.narrow(0, first, std::ssize(chosen))
          .add_(shape.kind == TaskKind::kClassification
                    ? outputs.softmax(1)
                    : outputs.mul(preprocessing.target_scale()).add(preprocessing.target_mean()));
    }
  }
  return sums.div_(std::ssize(runs));
}

}  // namespace hfta::tuner
