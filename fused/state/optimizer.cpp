#include "fused/state/optimizer.h"

#include <algorithm>
#include <stdexcept>

namespace hfta::fused {

FormulaOptimizer::FormulaOptimizer(Store& store, OptimizerOptions options)
    : store_(store),
      phase_(options.phase),
      settings_(std::move(options.settings)),
      group_of_(std::move(options.group_of)),
      scales_loss_(options.scales_loss),
      clips_(std::ranges::any_of(settings_, [](const OptimizerSettings& one) { return one.clip_norm > 0; })) {
  const at::ScalarType type = store.plane(Store::kWeights).scalar_type();
  if (type != at::kFloat && type != at::kDouble) {
    throw std::invalid_argument(c10::str("the model's parameters are ", type,
                                         ". Keep them in float32, and set the precision to bf16 or fp16."));
  }
  group_of_.resize(store.infos().size() * store.width());
  if (scales_loss_) store.counters().loss_scales[phase_].fill_(LossScale().factor);
}

void FormulaOptimizer::change(int64_t slot, std::span<const OptimizerSettings> groups) {
  for (size_t group = 0; group < groups.size(); ++group) settings_[group * store_.width() + slot] = groups[group];
}

std::vector<StateView> FormulaOptimizer::state_of(size_t weight) const {
  return {{"first_moment", store_.view(Store::kFirst, weight)},
          {"second_moment", store_.view(Store::kSecond, weight),
           [this](int64_t slot) { return formula(slot) != Formula::kSgd; }}};
}

}  // namespace hfta::fused
