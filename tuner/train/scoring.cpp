#include "tuner/train/scoring.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/error.h"
#include "tuner/data/table/cells.h"
#include "tuner/sweep/metrics.h"
#include "tuner/task/baseline.h"
#include "tuner/task/measures.h"

namespace hfta::tuner {
namespace {

constexpr std::string_view kValidationPrefix = "val_";

// What one run's outputs add up to, batch by batch.
class OutputTally {
 public:
  // AUC needs a score for every row and class, so those are kept only if it is asked for.
  OutputTally(int64_t outputs, bool keeps_scores) : counts_(outputs), scores_(keeps_scores ? outputs : 0) {}

  void add_logits(std::span<const double> logits, int64_t label) {
    const auto best = std::ranges::max_element(logits);
    is_finite_ =
        is_finite_ && std::isfinite(*best) && std::ranges::none_of(logits, [](double x) { return std::isnan(x); });
    if (!is_finite_) return;
    counts_.add(label, best - logits.begin());
    if (scores_.empty()) return;
    // Scores rank rows as their probabilities do, and stay apart where those would round to 1.
    if (logits.size() == 2) return scores_[1].push_back(static_cast<float>(logits[1] - logits[0]));
    double others = 0;
    for (const double& logit : logits) others += &logit == &*best ? 0 : std::exp(logit - *best);
    const double log_sum = std::log1p(others);
    for (size_t i = 0; i < logits.size(); ++i) scores_[i].push_back(static_cast<float>(logits[i] - *best - log_sum));
  }

  void add_amounts(std::span<const double> guess, std::span<const double> truth) { errors_.add(truth, guess); }

  // `labels` are those of the rows that were added.
  [[nodiscard]] double measure(std::string_view metric, std::span<const int64_t> labels) const {
    if (!is_finite_) return std::nan("");
    if (metric == "val_r2") return errors_.r2();
    if (metric == "val_auc") return mean_area(labels);
    return metric == "val_f1" ? counts_.f1() : counts_.balanced_accuracy();
  }

 private:
  // Each class against the rest, over the classes that have rows.
  [[nodiscard]] double mean_area(std::span<const int64_t> labels) const {
    double sum = 0, classes = 0;
    for (int64_t i = 0; i < std::ssize(scores_); ++i) {
      const double area = scores_[i].empty() ? std::nan("") : area_under_roc(scores_[i], labels, i);
      if (std::isnan(area)) continue;
      sum += area;
      ++classes;
    }
    return sum / classes;
  }

  ClassCounts counts_;
  Errors errors_;
  std::vector<std::vector<float>> scores_;  // By class, then row.
  bool is_finite_ = true;
};

// The same for every slot of an array.
class ArrayTally {
 public:
  ArrayTally(const TaskShape& shape, int64_t width, bool keeps_scores)
      : shape_(shape), width_(width), keeps_scores_(keeps_scores) {}

  void add(const Batch& batch, const fused::Evaluated& got) {
    TORCH_CHECK(!got.others.empty(), "the model's output is one number, but the metrics need some for each row");
    const at::Tensor guesses = got.others.back().cpu().to(at::kDouble).contiguous();
    const at::Tensor targets = batch.back().cpu().to(at::kDouble).contiguous();
    const bool classifies = shape_.kind == TaskKind::kClassification;
    const int64_t each = guesses.size(-1), rows = guesses.size(1);
    TORCH_CHECK(guesses.dim() == 3 && targets.numel() == rows * (classifies ? 1 : each) &&
                    (classifies ? each >= shape_.outputs : each == shape_.outputs),
                "the model's output is ", guesses.sizes().slice(1), ", but the metrics need ", shape_.outputs,
                " numbers for each row of the targets, which are ", targets.sizes());
    if (slots_.empty()) slots_.assign(width_, OutputTally(each, keeps_scores_));  // A sample may lack some classes.
    const double* target = targets.const_data_ptr<double>();
    const double* guess = guesses.const_data_ptr<double>();
    for (OutputTally& slot : slots_) {
      for (int64_t row = 0; row < rows; ++row, guess += each) {
        if (!classifies) {
          slot.add_amounts(std::span(guess, each), std::span(target + row * each, each));
        } else if (const auto label = static_cast<int64_t>(target[row]); label >= 0) {  // As the loss skips -100.
          TORCH_CHECK(label < each, "a row has the label ", label, ", but the model has ", each, " outputs");
          slot.add_logits(std::span(guess, each), label);
          if (&slot == slots_.data()) labels_.push_back(label);
        }
      }
    }
  }

  [[nodiscard]] double measure(int64_t slot, std::string_view metric) const {
    return slots_[slot].measure(metric, labels_);
  }

 private:
  const TaskShape& shape_;
  int64_t width_;
  bool keeps_scores_;
  std::vector<OutputTally> slots_;
  std::vector<int64_t> labels_;
};

}  // namespace

std::vector<storage::Metrics> score_array(const Problem& problem, const Feed& feed, fused::Array& array,
                                          BatchSource& batches, const std::string& prefix) {
  const std::vector<std::string> of_outputs = output_metrics(problem.sweep(), problem.task());
  std::optional<ArrayTally> tally;
  fused::Array::OutputReader read_outputs;
  if (!of_outputs.empty()) {
    tally.emplace(problem.shape(), array.width(), std::ranges::count(of_outputs, "val_auc") > 0);
    read_outputs = std::bind_front(&ArrayTally::add, &*tally);
  }
  const auto batch_at = [&](int64_t index) { return batches.at(0, index); };
  const std::optional<ModelRequest>& request = problem.scoring_request();
  const Means all = request ? problem.sweep().own_model->code->score(*request, array, batches, read_outputs)
                            : array.evaluate(batches.steps_per_epoch(), batch_at, read_outputs);
  std::vector<storage::Metrics> scores;
  for (int64_t slot = 0; const std::vector<double>& means : all) {
    storage::Metrics& metrics = scores.emplace_back(
        name_metrics(problem.sweep(), problem.task(), prefix, means, problem.fold(feed).target_scale));
    for (const std::string& name : of_outputs) {
      metrics[prefix + name.substr(kValidationPrefix.size())] = tally->measure(slot, name);
    }
    ++slot;
  }
  return scores;
}

std::vector<std::string> check_metrics(const Sweep& sweep, const Dataset& dataset) {
  const std::vector<std::string> names = output_metrics(sweep, dataset.task());
  if (names.empty()) return {};
  const std::string& place = sweep.places.at("metric");
  if (is_text(sweep.data->use)) {
    throw InputError(fmt::format("{}: a model of text has no {}.\nUse val_loss or val_accuracy.", place, names[0]));
  }
  const auto has = [&](const std::string& name) { return std::ranges::count(names, name) > 0; };
  const std::optional<Baseline> baseline =
      sweep.metric.name == "val_auc" && has("val_auc") ? trivial_baseline(sweep, dataset) : std::nullopt;
  if (baseline && std::isnan(baseline->metrics.at("val_auc"))) {
    throw InputError(
        fmt::format("{}: val_auc cannot rank trials, since the validation rows{} hold only one class.\n"
                    "Split the rows another way, or use val_loss.",
                    place, dataset.folds() > 1 ? " of a fold" : ""));
  }
  if (!has("val_f1") || dataset.classes().size() != 2 || sweep.data->positive) return {};
  return {fmt::format("val_f1 is that of the class {}. For {}, name it with `positive` under `data`.",
                      in_quotes(dataset.classes()[1]), in_quotes(dataset.classes()[0]))};
}

}  // namespace hfta::tuner
