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
#include "tuner/task/measures.h"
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

// Fills a row-major array with the inputs of `count` rows from `first`.
using FeatureWriter = std::function<void(int64_t first, int64_t count, const at::Tensor& features)>;

at::Tensor predict_rows(const Sweep& sweep, const TrainedModel& model, int64_t rows, const FeatureWriter& write) {
  constexpr int64_t kMostRows = 1024, kMostInputs = 1 << 22;  // Of one batch.
  const std::string& json = model.file.metadata.at("preprocessing");
  const Columns columns = stored_columns(json);
  const Preprocessing preprocessing(columns, json);
  TaskShape shape = shape_of_columns(columns);
  shape.needs_outputs = true;
  shape.encoding = stored_encoding(json);
  const int64_t at_once = std::clamp<int64_t>(kMostInputs / shape.inputs(), 1, kMostRows);
  const fused::Task task = fused::build_task(make_recipe(sweep, model.params, 0, shape, 1), c10::kCPU);
  task.set_mode(fused::Mode::kEvaluate);
  const c10::NoGradGuard no_grad;
  load_weights(task, model.file);
  at::Tensor predictions = at::zeros({rows, shape.outputs}, at::kDouble);
  for (int64_t first = 0; first < rows; first += at_once) {
    const int64_t count = std::min(at_once, rows - first);
    const Batch batch = blank_batch(shape, count);
    write(first, count, batch[0]);
    at::Tensor outputs;
    task.around_pass(first, /*is_watched=*/false, [&] { outputs = task.evaluate(batch).back().to(at::kDouble); });
    if (outputs.dim() != 2 || outputs.size(0) != count || outputs.size(1) != shape.outputs) {
      throw InputError(
          fmt::format("the model gives {} for {} rows, but a prediction needs {} for each.\n"
                      "Use {}, and apply the model in code of your own.",
                      c10::str(outputs.sizes()), count, counted(shape.outputs, "number"), spelling.command("export")));
    }
    predictions.narrow(0, first, count)
        .copy_(shape.kind == TaskKind::kClassification
                   ? outputs.softmax(1)
                   : outputs.mul(preprocessing.target_scale()).add(preprocessing.target_mean()));
  }
  return predictions;
}

storage::Metrics score_amounts(const at::Tensor& predictions, const at::Tensor& truth) {
  Errors errors;
  for (int64_t row = 0; row < truth.size(0); ++row) {
    errors.add({truth.const_data_ptr<double>() + row, 1}, {predictions.const_data_ptr<double>() + row, 1});
  }
  return {{"rmse", std::sqrt(errors.mean_squared())}, {"mae", errors.mean_absolute()}, {"r2", errors.r2()}};
}

storage::Metrics score_classes(const at::Tensor& predictions, const at::Tensor& truth) {
  const at::Tensor labels = truth.to(at::kLong), guesses = predictions.argmax(1);
  const std::span label_of(labels.const_data_ptr<int64_t>(), labels.numel());
  const int64_t classes = predictions.size(1);
  ClassCounts counts(classes);
  for (size_t row = 0; row < label_of.size(); ++row) counts.add(label_of[row], guesses.const_data_ptr<int64_t>()[row]);
  double areas = 0, ranked = 0;
  for (int64_t one = classes == 2 ? 1 : 0; one < classes; ++one) {
    // Log odds stay apart as float32 where probabilities would round to 1.
    const at::Tensor scores = predictions.select(1, one).logit().to(at::kFloat).contiguous();
    const double area = area_under_roc({scores.const_data_ptr<float>(), label_of.size()}, label_of, one);
    if (std::isnan(area)) continue;
    areas += area;
    ++ranked;
  }
  return {{"loss", std::abs(predictions.gather(1, labels.unsqueeze(1)).log().mean().item<double>())},  // Never -0.
          {"accuracy", counts.accuracy()},
          {"balanced_accuracy", counts.balanced_accuracy()},
          {"f1", counts.f1()},
          {"auc", areas / ranked}};
}

}  // namespace

at::Tensor predict(const ModelSet& set, const Columns& columns) {
  at::Tensor sum;
  for (const TrainedModel& model : set.models) {
    const Preprocessing preprocessing(columns, model.file.metadata.at("preprocessing"));
    const auto write = [&](int64_t first, int64_t count, const at::Tensor& features) {
      std::vector<int64_t> chosen(count);
      std::iota(chosen.begin(), chosen.end(), first);
      preprocessing.write_features(chosen, features.data_ptr<float>());
    };
    const at::Tensor share =
        predict_rows(set.sweep, model, std::ssize(columns.inputs.front().values), write).mul_(model.weight);
    sum = sum.defined() ? sum.add_(share) : share;
  }
  return sum;
}

at::Tensor predict(const Sweep& sweep, const TrainedModel& model, const at::Tensor& features) {
  return predict_rows(sweep, model, features.size(0), [&](int64_t first, int64_t count, const at::Tensor& batch) {
    batch.copy_(features.narrow(0, first, count));
  });
}

storage::Metrics score_predictions(const at::Tensor& predictions, const at::Tensor& truth, const std::string& prefix) {
  const bool is_finite = predictions.isfinite().all().item<bool>();
  const auto score = predictions.size(1) == 1 ? score_amounts : score_classes;
  storage::Metrics metrics;
  for (const auto& [name, value] : score(predictions.nan_to_num().contiguous(), truth.contiguous())) {
    metrics[prefix + name] = is_finite ? value : std::nan("");
  }
  return metrics;
}

}  // namespace hfta::tuner
