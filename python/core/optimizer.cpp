// `add_optimizer` of bindings.h, from hfta._optimizer.TrialOptimizer.
#include <ATen/ops/tensor.h>

#include "python/core/calls.h"

namespace hfta::python {
namespace {

// Each group's settings are so many numbers, as hfta._settings has them.
constexpr size_t kNumbers = 10;
constexpr const char* kAhead = "ahead";  // In a checkpoint.

fused::OptimizerSettings formula_settings(const double* at, double clip_norm) {
  return {static_cast<fused::OptimizerKind>(at[0]),
          at[1],
          at[2],
          at[3],
          at[4] != 0,
          at[5],
          at[6],
          at[7],
          at[8],
          at[9],
          clip_norm};
}

fused::MuonSettings muon_settings(const double* at) {
  return {at[0], at[1], at[2], at[3] != 0, at[4] != 0, {at[5], at[6], at[7], at[8], static_cast<int64_t>(at[9])}};
}

std::optional<size_t> find(const std::map<std::string, size_t>& groups, const fused::WeightInfo& weight) {
  const auto found = groups.find(weight.name);
  return found == groups.end() ? std::nullopt : std::optional(found->second);
}

class PythonOptimizer final : public fused::OwnOptimizer {
 public:
  // Call it with the GIL.
  PythonOptimizer(pybind11::object object, double clip_norm)
      : object_(hold(std::move(object))),
        clip_norm_(clip_norm),
        moves_by_step_(object_->attr("moves_by_step").cast<bool>()),
        has_state_(object_->attr("has_state").cast<bool>()),
        group_of_(object_->attr("group_of").cast<std::map<std::string, size_t>>()),
        muon_group_of_(object_->attr("muon_group_of").cast<std::map<std::string, size_t>>()),
        groups_(object_->attr("formula_groups").cast<size_t>()),
        muon_groups_(object_->attr("muon_groups").cast<size_t>()),
        own_weights_(named_tensors(object_->attr("own_weights"))) {
    take(object_->attr("settings")());
  }

  [[nodiscard]] std::vector<fused::OptimizerSettings> groups() const override { return groups_; }
  [[nodiscard]] std::optional<size_t> group_of(const fused::WeightInfo& weight) const override {
    return find(group_of_, weight);
  }
  [[nodiscard]] std::span<const fused::MuonSettings> muon_groups() const override { return muon_groups_; }
  [[nodiscard]] std::optional<size_t> muon_group_of(const fused::WeightInfo& weight) const override {
    return find(muon_group_of_, weight);
  }
  [[nodiscard]] std::span<const fused::NamedTensor> own_weights() const override { return own_weights_; }

  bool end_update() override {
    if (!moves_by_step_) return false;
    now_ += (groups_.size() + muon_groups_.size()) * kNumbers;
    now_ < table_.size() ? read_groups() : in_python([&] { take(object_->attr("run_ahead")()); });
    return true;
  }

  void end_epoch(const std::map<std::string, double>& metrics) override {
    if (has_state_) in_python([&] { take(object_->attr("end_epoch")(metrics)); });
  }

  void step(uint64_t key) override {
    fused::with_generator(c10::kCPU, key, [&] { in_python([&] { object_->attr("step")(); }); });
  }

  [[nodiscard]] std::vector<fused::NamedTensor> save_state() const override {
    if (!has_state_) return {};
    std::vector<fused::NamedTensor> state = in_python([&] { return named_tensors(object_->attr("save_state")()); });
    state.push_back({kAhead, at::tensor(at::ArrayRef(table_).slice(now_))});
    return state;
  }

  void load_state(std::span<const fused::NamedTensor> tensors) override {
    if (!has_state_) return;
    const std::map<std::string, at::Tensor> named = by_name(tensors);
    in_python([&] { object_->attr("load_state")(named); });
    const at::Tensor& ahead = named.at(kAhead);
    table_.assign(ahead.const_data_ptr<double>(), ahead.const_data_ptr<double>() + ahead.numel());
    now_ = 0;
    read_groups();
  }

 private:
  void take(const pybind11::object& numbers) {
    table_ = numbers.cast<std::vector<double>>();
    now_ = 0;
    read_groups();
  }

  void read_groups() {
    const double* next = &table_.at(now_);
    for (fused::OptimizerSettings& group : groups_)
      group = formula_settings(std::exchange(next, next + kNumbers), clip_norm_);
    for (fused::MuonSettings& group : muon_groups_) group = muon_settings(std::exchange(next, next + kNumbers));
  }

  Held object_;
  double clip_norm_;
  bool moves_by_step_;
  bool has_state_;
  std::map<std::string, size_t> group_of_, muon_group_of_;
  std::vector<fused::OptimizerSettings> groups_;
  std::vector<fused::MuonSettings> muon_groups_;
  std::vector<fused::NamedTensor> own_weights_;
  std::vector<double> table_;  // The settings of some steps, which the schedulers have already taken.
  size_t now_ = 0;             // Where the present ones start.
};

pybind11::object trial_optimizer(const Held& model, const tuner::OptimizerRequest& request, c10::Device device) {
  return model->attr("optimizer")(to_python(request.model), request.epochs, request.updates_per_epoch, device);
}

}  // namespace

void add_optimizer(tuner::ModelCode& code, const Held& model) {
  code.make_optimizer = [model](const tuner::OptimizerRequest& request, c10::Device device) {
    return in_python(
        [&] { return std::make_unique<PythonOptimizer>(trial_optimizer(model, request, device), request.clip_norm); });
  };
  code.describe_optimizer = [model](const tuner::OptimizerRequest& request) {
    return in_python([&] { return trial_optimizer(model, request, c10::kCPU).attr("describe")().cast<std::string>(); });
  };
}

}  // namespace hfta::python
