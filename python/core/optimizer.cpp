// `add_optimizer` of bindings.h, from hfta._optimizer.TrialOptimizer.
#include "python/core/calls.h"

namespace hfta::python {
namespace {

// As hfta._optimizer.Settings.
using GroupValues = std::tuple<int, double, double, double, bool, double, double, double, double, double>;

class PythonOptimizer final : public fused::OwnOptimizer {
 public:
  // Call it with the GIL.
  PythonOptimizer(pybind11::object object, double clip_norm)
      : object_(hold(std::move(object))),
        clip_norm_(clip_norm),
        moves_by_step_(object_->attr("moves_by_step").cast<bool>()),
        has_state_(object_->attr("has_state").cast<bool>()),
        group_of_(object_->attr("group_of").cast<std::map<std::string, size_t>>()),
        own_weights_(named_tensors(object_->attr("own_weights"))) {
    take_groups(object_->attr("groups")());
  }

  [[nodiscard]] std::vector<fused::OptimizerSettings> groups() const override { return groups_; }
  [[nodiscard]] std::optional<size_t> group_of(const fused::WeightInfo& weight) const override {
    const auto found = group_of_.find(weight.name);
    return found == group_of_.end() ? std::nullopt : std::optional(found->second);
  }
  [[nodiscard]] std::span<const fused::NamedTensor> own_weights() const override { return own_weights_; }

  bool end_update() override {
    if (moves_by_step_) in_python([&] { take_groups(object_->attr("end_update")()); });
    return moves_by_step_;
  }

  void end_epoch(const std::map<std::string, double>& metrics) override {
    if (has_state_) in_python([&] { take_groups(object_->attr("end_epoch")(metrics)); });
  }

  void step(uint64_t key) override {
    fused::with_generator(c10::kCPU, key, [&] { in_python([&] { object_->attr("step")(); }); });
  }

  [[nodiscard]] std::vector<fused::NamedTensor> save_state() const override {
    if (!has_state_) return {};
    return in_python([&] { return named_tensors(object_->attr("save_state")()); });
  }

  void load_state(std::span<const fused::NamedTensor> tensors) override {
    if (has_state_) in_python([&] { take_groups(object_->attr("load_state")(by_name(tensors))); });
  }

 private:
  void take_groups(const pybind11::object& groups) {
    groups_.clear();
    for (const auto& [kind, lr, decay, momentum, nesterov, beta1, beta2, alpha, rho, eps] :
         groups.cast<std::vector<GroupValues>>()) {
      groups_.push_back({static_cast<fused::OptimizerKind>(kind), lr, decay, momentum, nesterov, beta1, beta2, alpha,
                         rho, eps, clip_norm_});
    }
  }

  Held object_;
  double clip_norm_;
  bool moves_by_step_;
  bool has_state_;
  std::map<std::string, size_t> group_of_;
  std::vector<fused::NamedTensor> own_weights_;
  std::vector<fused::OptimizerSettings> groups_;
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
