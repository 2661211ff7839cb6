#include <ATen/autocast_mode.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "fused/capture/devices.h"
#include "fused/capture/hook.h"
#include "fused/core/tensors.h"
#include "fused/exec/executor.h"

namespace hfta::fused {
namespace {

// As torch.autocast, with no cache of cast weights: the optimizer changes them where LibTorch does not see it.
class Autocast {
 public:
  Autocast(c10::DeviceType device, std::optional<at::ScalarType> type) : device_(device) {
    if (!type) return;
    before_ = {at::autocast::is_autocast_enabled(device), at::autocast::get_autocast_dtype(device),
               at::autocast::is_autocast_cache_enabled()};
    set({true, *type, false});
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {  // NOLINT(bugprone-exception-escape): it throws only for a device that the constructor refused
    if (before_) set(*before_);
  }

 private:
  struct Setting {
    bool is_on;
    at::ScalarType type;
    bool caches;
  };

  void set(const Setting& setting) const {
    at::autocast::set_autocast_enabled(device_, setting.is_on);
    at::autocast::set_autocast_dtype(device_, setting.type);
    at::autocast::set_autocast_cache_enabled(setting.caches);
  }

  c10::DeviceType device_;
  std::optional<Setting> before_;
};

class ModuleExecutor : public Executor {
 public:
  ModuleExecutor(Store& store, std::vector<Task> tasks, Precision precision, const Backend& backend)
      : store_(store), precision_(precision), dropout_factors_(backend.dropout_factors()), tasks_(std::move(tasks)) {
    for (int64_t slot = 0; slot < store.width(); ++slot) {
      move_shared(tasks_[slot].shared, store.device());
      for (size_t weight = 0; weight < store.infos().size(); ++weight) {
        const at::Tensor& own = tasks_[slot].weights[weight].tensor;
        replace_data(own, store.view(Store::kWeights, weight)[slot]);
        const int64_t phase = store.infos()[weight].phase;
        if (phase >= 0)
          leaves_[{slot, phase}].push_back({weight, {slot, 1}, own, store.view(Store::kGradients, weight)[slot]});
      }
    }
  }

  std::vector<at::Tensor> run(int64_t phase, const Batch& batch, const PassKeys& keys,
                              Optimizer* /*optimizer*/) override {
    std::vector<std::vector<at::Tensor>> columns;
    for (int64_t slot = 0; slot < store_.width(); ++slot) {
      const std::vector<at::Tensor> outputs = run_module(tasks_[slot], phase, batch, keys.on_host[slot], precision_,
                                                         dropout_factors_, leaves_[{slot, phase}], slot, store_);
      take_back_replaced_weights(slot);
      columns.resize(outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) columns[i].push_back(outputs[i]);
    }
    std::vector<at::Tensor> outputs(columns.size());
    std::ranges::transform(columns, outputs.begin(), [](const auto& column) { return at::stack(column); });
    return outputs;
  }

  [[nodiscard]] std::string why_not_replayable() const override { return "it trains through its own module"; }

  [[nodiscard]] std::vector<NamedTensor> save_state(int64_t slot) const override { return tasks_[slot].save_state(); }
  void load_state(int64_t slot, std::span<const NamedTensor> tensors) override { tasks_[slot].load_state(tensors); }

 private:
  // A model that calls `set_data` on a weight would otherwise leave the optimizer and checkpoints with the old one.
  void take_back_replaced_weights(int64_t slot) {
    for (size_t weight = 0; weight < store_.infos().size(); ++weight) {
      const at::Tensor& leaf = tasks_[slot].weights[weight].tensor;
      const at::Tensor& all = store_.view(Store::kWeights, weight);
      if (!leaf.is_alias_of(all)) leaf.set_data(all[slot].copy_(leaf.detach()));
    }
  }

  Store& store_;
  Precision precision_;
  DropoutFactors dropout_factors_;
  std::vector<Task> tasks_;
  std::map<std::pair<int64_t, int64_t>, std::vector<Leaf>> leaves_;  // By slot and phase.
};

}  // namespace

std::vector<at::Tensor> run_module(const Task& task, int64_t phase, const Batch& batch, uint64_t key,
                                   Precision precision, DropoutFactors factors, std::span<const Leaf> leaves,
                                   int64_t slot, Store& store) {
  const bool trains = phase != kEvaluation;
  const c10::AutoGradMode mode(trains);
  std::vector<at::Tensor> outputs;
  task.around_pass(key, /*is_watched=*/false, [&] {
    task.set_mode(trains ? Mode::kTrain : Mode::kEvaluate);
    Batch own;  // The model may write to it.
    for (const at::Tensor& tensor : batch) own.push_back(tensor.clone());
    {
      const Autocast autocast(store.device().type(), half_type_of(precision));
      const Hook hook(key, store.device(), {}, factors);
      outputs = trains ? task.phases[phase].run(own) : task.evaluate(own);
    }
    check_outputs(outputs);
    if (trains) {
      std::optional<Hook> moves;
      if (!store.device().is_cpu()) moves.emplace(Hook::ForBackward(), store.device());
      store_gradients(outputs[0], store.counters().loss_scales[phase][slot], leaves, phase, {slot, 1}, store);
    }
    if (task.after_pass) task.after_pass();
  });
  for (at::Tensor& output : outputs) output = output.detach().to(store.device());
  return outputs;
}

std::unique_ptr<Executor> make_module_executor(Store& store, std::vector<Task> tasks, Precision precision,
                                               const Backend& backend) {
  return std::make_unique<ModuleExecutor>(store, std::move(tasks), precision, backend);
}

}  // namespace hfta::fused
