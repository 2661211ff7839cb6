#include "fused/core/task.h"

#include <torch/nn/module.h>

#include <algorithm>
#include <set>
#include <stdexcept>

namespace hfta::fused {

void check_outputs(const std::vector<at::Tensor>& outputs) {
  if (outputs.empty()) throw std::invalid_argument("a step function must return a loss, but it returned nothing");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool number_follows = i + 1 < outputs.size() && outputs[i + 1].defined() && outputs[i + 1].dim() == 0;
    if (outputs[i].defined() && (outputs[i].dim() == 0 || (i > 0 && !number_follows))) continue;
    throw std::invalid_argument(
        c10::str("output ", i, " of a step function must be one number, such as a mean, but it ",
                 outputs[i].defined() ? c10::str("has the shape ", outputs[i].sizes()) : "is undefined"));
  }
}

Task make_task(const std::shared_ptr<torch::nn::Module>& module, StepFunction train, StepFunction evaluate) {
  Task task{.phases = {{.run = std::move(train)}}, .evaluate = std::move(evaluate), .set_mode = [module](Mode mode) {
              module->train(mode == Mode::kTrain);
            }};
  std::set<const c10::TensorImpl*> listed;  // A tied weight goes by its first name.
  for (const auto& named : {module->named_parameters(), module->named_buffers()}) {
    for (const auto& [name, tensor] : named.pairs()) {
      if (!tensor.defined() || !listed.insert(tensor.unsafeGetTensorImpl()).second) continue;
      task.weights.push_back({name, tensor});
      if (tensor.requires_grad()) task.phases[0].trains.push_back(name);
    }
  }
  return task;
}

std::vector<WeightInfo> describe_weights(const Task& task) {
  std::vector<WeightInfo> infos;
  infos.reserve(task.weights.size());
  for (const auto& [name, tensor] : task.weights) infos.push_back({name, tensor.sizes().vec(), tensor.scalar_type()});

  const WeightInfo* first = nullptr;
  for (int64_t phase = 0; phase < std::ssize(task.phases); ++phase) {
    for (const std::string& name : task.phases[phase].trains) {
      const auto info = std::ranges::find(infos, name, &WeightInfo::name);
      if (info == infos.end()) throw std::invalid_argument("a phase trains \"" + name + "\", which is not a weight");
      if (info->phase >= 0) throw std::invalid_argument("\"" + name + "\" is trained twice. Leave it in one phase.");
      info->phase = phase;
      if (!first) first = &*info;
      if (info->dtype == first->dtype) continue;
      throw std::invalid_argument(c10::str("\"", name, "\" is ", info->dtype, ", but \"", first->name, "\" is ",
                                           first->dtype, ". Give all trained parameters one type."));
    }
  }
  if (!first) throw std::invalid_argument("the model has no parameter to train");
  return infos;
}

}  // namespace hfta::fused
