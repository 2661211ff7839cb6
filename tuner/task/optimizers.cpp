#include "tuner/task/optimizers.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <limits>
#include <map>

namespace hfta::tuner {
namespace {

// The sweep reader lets no other names reach these tables.
const std::map<std::string, fused::OptimizerKind> kOptimizers = {{"sgd", fused::OptimizerKind::kSgd},
                                                                 {"adam", fused::OptimizerKind::kAdam},
                                                                 {"adamw", fused::OptimizerKind::kAdamW},
                                                                 {"rmsprop", fused::OptimizerKind::kRmsprop},
                                                                 {"adadelta", fused::OptimizerKind::kAdadelta}};

const std::map<std::string, fused::Schedule::Kind> kSchedules = {
    {"constant", fused::Schedule::Kind::kConstant},       {"step", fused::Schedule::Kind::kStep},
    {"exponential", fused::Schedule::Kind::kExponential}, {"cosine", fused::Schedule::Kind::kCosine},
    {"linear", fused::Schedule::Kind::kLinear},           {"one_cycle", fused::Schedule::Kind::kOneCycle},
    {"plateau", fused::Schedule::Kind::kConstant}};

fused::OptimizerSettings optimizer_settings(const TrialSettings& trial, int64_t steps_per_epoch) {
  return {.kind = kOptimizers.at(trial.optimizer),
          .lr = trial.lr,
          .weight_decay = trial.weight_decay,
          .momentum = trial.momentum,
          .nesterov = trial.nesterov,
          .beta1 = trial.beta1,
          .beta2 = trial.beta2,
          .alpha = trial.alpha,
          .rho = trial.rho,
          .eps = trial.eps,
          .clip_norm = trial.clip_norm,
          .schedule = {.kind = kSchedules.at(trial.schedule),
                       .steps_per_epoch = steps_per_epoch,
                       .epochs = trial.epochs,
                       .step_size = trial.step_size,
                       .gamma = trial.gamma,
                       .warmup_epochs = trial.warmup_epochs,
                       .by_step = trial.interval == "step",
                       .floor = trial.lr_floor}};
}

// For a trial that does not decay its biases, or that lowers its rate as ReduceLROnPlateau does.
class GroupedOptimizer final : public fused::OwnOptimizer {
 public:
  GroupedOptimizer(const fused::OptimizerSettings& settings, TrialSettings trial, std::string metric, search::Goal goal)
      : settings_(settings), trial_(std::move(trial)), metric_(std::move(metric)), goal_(goal) {}

  [[nodiscard]] std::vector<fused::OptimizerSettings> groups() const override {
    std::vector groups(trial_.decay_biases ? 1 : 2, settings_);
    if (!trial_.decay_biases) groups[1].weight_decay = 0;
    return groups;
  }

  [[nodiscard]] std::optional<size_t> group_of(const fused::WeightInfo& weight) const override {
    return !trial_.decay_biases && weight.sizes.size() < 2 ? 1 : 0;
  }

  void end_epoch(const std::map<std::string, double>& metrics) override {
    constexpr double kLeastGain = 1e-4, kLeastChange = 1e-8;  // PyTorch's.
    if (trial_.schedule != "plateau") return;
    const double cost = search::cost(metrics.at(metric_), goal_);
    if (cost < best_ * (1 - search::cost(kLeastGain, goal_))) {
      best_ = cost;
      bad_epochs_ = 0;
    } else if (++bad_epochs_ > trial_.plateau_epochs) {
      const double lower = std::max(settings_.lr * trial_.gamma, trial_.lr * trial_.lr_floor);
      if (settings_.lr - lower > kLeastChange) settings_.lr = lower;
      bad_epochs_ = 0;
    }
  }

  [[nodiscard]] std::vector<fused::NamedTensor> save_state() const override {
    return {{"plateau", at::tensor({settings_.lr, best_, static_cast<double>(bad_epochs_)}, at::kDouble)}};
  }

  void load_state(std::span<const fused::NamedTensor> tensors) override {
    TORCH_CHECK(tensors.size() == 1 && tensors[0].tensor.numel() == 3, "the checkpoint has no state of the schedule");
    const at::Tensor& state = tensors[0].tensor;
    settings_.lr = state[0].item<double>();
    best_ = state[1].item<double>();
    bad_epochs_ = state[2].item<int64_t>();
  }

 private:
  fused::OptimizerSettings settings_;
  TrialSettings trial_;
  std::string metric_;
  search::Goal goal_;
  double best_ = std::numeric_limits<double>::infinity();
  int64_t bad_epochs_ = 0;
};

bool has_groups(const TrialSettings& trial) { return !trial.decay_biases || trial.schedule == "plateau"; }

}  // namespace

void add_optimizers(fused::Recipe& recipe, const Sweep& sweep, const TrialSettings& trial, TaskKind task,
                    int64_t steps_per_epoch) {
  const fused::OptimizerSettings settings = optimizer_settings(trial, steps_per_epoch);
  recipe.optimizers = {settings};
  recipe.accumulate = trial.accumulate;
  recipe.average_decay = trial.ema;
  if (has_groups(trial)) {
    recipe.own_optimizer = [settings, trial, metric = sweep.metric.name, goal = sweep.search.goal](c10::Device) {
      return std::make_unique<GroupedOptimizer>(settings, trial, metric, goal);
    };
  }
  if (task != TaskKind::kGeneration) return;
  fused::OptimizerSettings& generator = recipe.optimizers.emplace_back(settings);
  generator.lr = trial.generator_lr;
  generator.beta1 = trial.generator_beta1;
}

bool needs_one_optimizer(const TrialSettings& trial) {
  return has_groups(trial) || trial.accumulate > 1 || trial.ema > 0;
}

}  // namespace hfta::tuner
