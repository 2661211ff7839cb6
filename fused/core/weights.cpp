#include "fused/core/weights.h"

#include <algorithm>
#include <stdexcept>

namespace hfta::fused {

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
