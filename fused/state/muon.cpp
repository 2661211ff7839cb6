#include "fused/state/muon.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace hfta::fused {
namespace {

// For each of [count, rows, columns], with every result rounded to bfloat16, as PyTorch's is. A CPU multiplies in
// float32, which gives the same and is fast on all of them.
at::Tensor orthogonalised(const at::Tensor& updates, const MuonSettings::NewtonSchulz& iteration) {
  if (updates.size(1) > updates.size(2)) return orthogonalised(updates.mT(), iteration).mT();
  const at::ScalarType working = updates.is_cpu() ? at::kFloat : at::kBFloat16;
  const auto rounded = [&](const at::Tensor& exact) { return exact.to(at::kBFloat16).to(working); };
  at::Tensor x = rounded(updates);
  x = rounded(x.div(rounded(at::linalg_vector_norm(x, 2, {1, 2}, /*keepdim=*/true)).clamp_min(iteration.eps)));
  for (int64_t step = 0; step < iteration.steps; ++step) {
    const at::Tensor gram = rounded(x.bmm(x.mT()));
    x = rounded(x.baddbmm(rounded(gram.baddbmm(gram, gram, iteration.b, iteration.c)), x, iteration.a));
  }
  return x;
}

double rate_of(const Muon::Step& step) {
  const auto rows = static_cast<double>(step.member->sizes[0]), columns = static_cast<double>(step.member->sizes[1]);
  return step.settings.lr * (step.settings.matches_adamw ? 0.2 * std::sqrt(std::max(rows, columns))
                                                         : std::sqrt(std::max(1.0, rows / columns)));
}

}  // namespace

Muon::Muon(Store& store, std::vector<Member> members)
    : store_(store), members_(std::move(members)), momenta_(store.spare_plane()) {}

void Muon::take(std::span<const Step> steps) {
  std::map<std::pair<size_t, MuonSettings::NewtonSchulz>, std::vector<Step>> alike;
  for (const Step& step : steps) alike[{step.member->weight, step.settings.iteration}].push_back(step);
  for (const auto& [key, some] : alike) take_together(some);
}

void Muon::take_together(std::span<const Step> steps) {
  const size_t weight = steps[0].member->weight;
  const at::Tensor &all_weights = store_.view(Store::kWeights, weight), all_momenta = store_.part_of(momenta_, weight);
  std::vector<int64_t> places;
  std::vector<double> numbers;
  for (const Step& step : steps) {
    const MuonSettings& own = step.settings;
    places.push_back(step.member->slot);
    numbers.insert(numbers.end(),
                   {1 - own.momentum, own.nesterov ? own.momentum : 1, 1 - own.lr * own.weight_decay, -rate_of(step)});
  }
  const at::Tensor slots = at::tensor(places).to(store_.device());
  const std::vector<at::Tensor> factors =
      at::tensor(numbers, all_weights.scalar_type()).to(store_.device()).view({-1, 4, 1, 1}).unbind(1);
  const auto of_slots = [&](const at::Tensor& all) { return all.contiguous().index_select(0, slots); };

  const at::Tensor gradients = of_slots(store_.view(Store::kGradients, weight))
                                   .div_(of_slots(store_.counters().loss_scales[0]).view({-1, 1, 1}));
  const at::Tensor momenta = of_slots(all_momenta).lerp_(gradients, factors[0]);
  const at::Tensor updates = orthogonalised(gradients.lerp(momenta, factors[1]), steps[0].settings.iteration);
  all_momenta.index_put_({slots}, momenta);
  all_weights.index_put_({slots}, of_slots(all_weights).mul_(factors[2]).addcmul_(updates, factors[3]));
}

StateView Muon::state_of(size_t weight) const {
  return {"muon_momentum", store_.part_of(momenta_, weight), [this, weight](int64_t slot) {
            return std::ranges::any_of(members_,
                                       [&](const Member& one) { return one.weight == weight && one.slot == slot; });
          }};
}

}  // namespace hfta::fused
