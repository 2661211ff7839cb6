#include "fused/core/task.h"

#include <torch/nn/module.h>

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

}  // namespace hfta::fused
