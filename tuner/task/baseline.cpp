#include "tuner/task/baseline.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/data/batches.h"
#include "tuner/task/measures.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {
namespace {

// Calls `take` with the targets of each row.
template <typename Take>
void for_each_target(const Rows& rows, Take take) {
  constexpr int64_t kUsualRows = 256;
  EvaluationBatches batches(rows, rows.scored_at_once > 0 ? rows.scored_at_once : kUsualRows);
  for (int64_t index = 0; index < batches.steps_per_epoch(); ++index) {
    const at::Tensor targets = batches.at(0, index).back().to(at::kDouble).contiguous();
    const int64_t each = targets.numel() / targets.size(0);
    for (int64_t at = 0; at < targets.numel(); at += each) take(std::span(targets.const_data_ptr<double>() + at, each));
  }
}

// How often each class occurs or, for regression, the mean of each amount.
std::vector<double> summarize_targets(const Rows& rows, const TaskShape& shape) {
  std::vector<double> totals(shape.outputs);
  for_each_target(rows, [&](std::span<const double> targets) {
    for (size_t i = 0; i < targets.size(); ++i) {
      if (shape.kind == TaskKind::kRegression) {
        totals[i] += targets[i] / static_cast<double>(rows.size());
      } else if (targets[i] >= 0) {  // A token that is not masked has no label.
        ++totals[static_cast<size_t>(targets[i])];
      }
    }
  });
  return totals;
}

storage::Metrics guess_shares(const std::vector<double>& trained, const std::vector<double>& scored) {
  const int64_t guess = std::ranges::max_element(trained) - trained.begin();
  const double trained_rows = std::reduce(trained.begin(), trained.end());
  ClassCounts counts(std::ssize(trained));
  double loss = 0;
  for (int64_t truth = 0; truth < std::ssize(scored); ++truth) {
    counts.add(truth, guess, static_cast<int64_t>(scored[truth]));
    // A class with no training rows counts as half of one, so that the loss is finite.
    loss -= scored[truth] * std::log(std::max(trained[truth], 0.5) / trained_rows);
  }
  const bool has_two_classes = std::ranges::count(scored, 0) + 1 < std::ssize(scored);
  return {{"loss", loss / std::reduce(scored.begin(), scored.end())},
          {"accuracy", counts.accuracy()},
          {"balanced_accuracy", counts.balanced_accuracy()},
          {"f1", counts.f1()},
          {"auc", has_two_classes ? 0.5 : std::nan("")}};
}

storage::Metrics guess_means(const std::vector<double>& means, const Rows& scored, double target_scale) {
  Errors errors;
  for_each_target(scored, [&](std::span<const double> targets) { errors.add(targets, means); });
  return {{"loss", errors.mean_squared()},
          {"rmse", std::sqrt(errors.mean_squared()) * target_scale},
          {"mae", errors.mean_absolute() * target_scale},
          {"r2", errors.r2()}};
}

}  // namespace

std::optional<Baseline> trivial_baseline(const Sweep& sweep, const Dataset& dataset) {
  if (dataset.task() == TaskKind::kGeneration || (sweep.own_model && !has_task_metrics(sweep))) return std::nullopt;
  const bool classifies = dataset.task() == TaskKind::kClassification;
  const auto is_users = [&](const std::string& name) {
    return sweep.own_model && (name == "loss" ? sweep.own_model->has_loss : sweep.own_model->measures("val_" + name));
  };
  Baseline baseline{.description = classifies ? "the most common class" : "the mean"};
  for (int64_t index = 0; index < dataset.folds(); ++index) {
    const Fold fold = dataset.fold(index);
    if (fold.train.load || fold.validation.load || fold.test.load) return std::nullopt;  // The rows are only a sample.
    const std::vector<double> trained = summarize_targets(fold.train, dataset.shape());
    for (const auto& [prefix, rows] : {std::pair("val_", fold.validation), std::pair("test_", fold.test)}) {
      if (rows.size() == 0) continue;
      const storage::Metrics metrics = classifies ? guess_shares(trained, summarize_targets(rows, dataset.shape()))
                                                  : guess_means(trained, rows, fold.target_scale);
      for (const auto& [name, value] : metrics) {
        if (!is_users(name)) baseline.metrics[prefix + name] += value / static_cast<double>(dataset.folds());
      }
    }
  }
  return baseline;
}

}  // namespace hfta::tuner
