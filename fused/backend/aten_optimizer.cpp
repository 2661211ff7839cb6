#include "fused/backend/backend.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <set>

#include "fused/core/divide_up.h"

namespace hfta::fused {
namespace {

// A plane is updated in parts of about this many numbers, since a formula makes several tensors of a part's size.
constexpr int64_t kMostNumbersAtOnce = 1 << 22;

// The rows of its table of settings that follow the coefficients. With the logarithms, float32 is enough for the bias
// corrections.
enum Setting { kLogBeta1 = kGainSecond + 1, kLogBeta2, kClipNorm, kFormula, kSettingCount };

// It sees a plane as [width, blocks, Store::kAlignment]. A block lies within one weight.
class AtenOptimizer : public FormulaOptimizer {
 public:
  AtenOptimizer(Store& store, OptimizerOptions options)
      : FormulaOptimizer(store, std::move(options)),
        table_(store.plane(Store::kWeights).new_empty({kSettingCount, groups(), store.width()})),
        group_of_weight_(at::tensor(group_of_).view({-1, store.width()}).to(store.device())) {
    std::vector<int64_t> weights;
    for (size_t weight = 0; weight < store.infos().size(); ++weight) {
      weights.resize(store.end(weight) / Store::kAlignment, static_cast<int64_t>(weight));
    }
    weight_of_block_ = at::tensor(weights).to(store.device());
    for (int64_t slot = 0; slot < store.width(); ++slot) formulas_.insert(formula(slot));
  }

  void begin_step(std::span<const int64_t> steps_done) override {
    std::vector<double> by_slot;
    for (int64_t place = 0; const OptimizerSettings& own : settings_) {
      const int64_t slot = place++ % store_.width();
      const bool is_adam = formula(slot) == Formula::kAdam;  // A beta of 0 corrects nothing.
      std::ranges::copy(coefficients_of(own, steps_done[slot]), std::back_inserter(by_slot));
      by_slot.insert(by_slot.end(), {std::log(is_adam ? own.beta1 : 0), std::log(is_adam ? own.beta2 : 0),
                                     own.clip_norm, static_cast<double>(formula(slot))});
    }
    if (by_slot == on_device_) return;
    table_.copy_(at::tensor(by_slot, at::kDouble)
                     .view({-1, kSettingCount})
                     .t()
                     .reshape(table_.sizes())
                     .to(table_.scalar_type()));
    on_device_ = std::move(by_slot);
  }

  void finish_step() override {
    at::Tensor moves = store_.gradient_mask(phase_);  // [weights, width]
    Coefficients<at::Tensor> c;
    for (int64_t i = 0; i < std::ssize(c); ++i)
      c[i] = groups() == 1 ? table_[i].view({-1, 1, 1}) : for_blocks(setting(i));
    if (clips_ || scales_loss_) {
      const at::Tensor scales = store_.counters().loss_scales[phase_].to(table_.scalar_type());
      const at::Tensor by_block = at::linalg_vector_norm(blocks_of(Store::kGradients), 2, 2, /*keepdim=*/true);
      const at::Tensor norms =
          at::linalg_vector_norm(at::where(for_blocks(moves), by_block, 0), 2, at::IntArrayRef{1, 2}) / scales;
      const at::Tensor clip = (table_[kClipNorm][0] / (norms + kClipEps)).clamp_max(1);
      c[kClip] = (at::where(table_[kClipNorm][0] > 0, clip, 1) / scales).view({-1, 1, 1});
      if (scales_loss_) moves = moves.logical_and(move_loss_scales(norms.isfinite()));
    }
    const at::Tensor updates = store_.counters().updates.add_(moves).to(table_.scalar_type());
    const auto bias_correction = [&](Setting log_beta) { return -(updates * setting(log_beta)).expm1(); };
    const at::Tensor root = bias_correction(kLogBeta2).sqrt();
    update(c, for_blocks(setting(kRate) * root / bias_correction(kLogBeta1)), for_blocks(setting(kEps) * root),
           for_blocks(moves));
  }

 private:
  [[nodiscard]] at::Tensor blocks_of(Store::Plane plane) const {
    return store_.plane(plane).view({store_.width(), -1, Store::kAlignment});
  }

  // As [weights, width], or as one row that stands for all.
  [[nodiscard]] at::Tensor setting(int64_t which) const {
    return groups() == 1 ? table_[which] : table_[which].gather(0, group_of_weight_);
  }

  // From [weights, width] to [width, blocks, 1].
  [[nodiscard]] at::Tensor for_blocks(const at::Tensor& by_weight) const {
    return by_weight.t().index_select(1, weight_of_block_).unsqueeze(2);
  }

  // As LossScale::after. Gives its argument.
  at::Tensor move_loss_scales(const at::Tensor& is_finite) const {
    const at::Tensor scales = store_.counters().loss_scales[phase_], steps = store_.counters().steps_at_scale[phase_];
    const at::Tensor is_due = steps.add_(1) >= LossScale::kStepsToGrow;
    const at::Tensor grown = at::where(is_due.logical_and(scales < LossScale::kLargest), scales * 2, scales);
    scales.copy_(at::where(is_finite, grown, scales / 2));
    steps.masked_fill_(is_due.logical_or(is_finite.logical_not()), 0);
    return is_finite;
  }

  void update(const Coefficients<at::Tensor>& whole, const at::Tensor& rates, const at::Tensor& eps,
              const at::Tensor& moves) const {
    const int64_t at_once = divide_up(kMostNumbersAtOnce, store_.width() * Store::kAlignment);
    for (int64_t start = 0; start < weight_of_block_.size(0); start += at_once) {
      const auto part = [&](const at::Tensor& all) { return all.slice(1, start, start + at_once); };
      Coefficients<at::Tensor> c = whole;
      for (at::Tensor& one : c) one = one.size(1) > 1 ? part(one) : one;
      c[kRate] = part(rates);
      c[kEps] = part(eps);
      std::array state{part(blocks_of(Store::kWeights)), part(blocks_of(Store::kFirst)),
                       part(blocks_of(Store::kSecond))};
      for (const Formula formula : formulas_) {
        std::array next = state;
        apply_formula(formula, c, part(blocks_of(Store::kGradients)), next[0], next[1], next[2]);
        const at::Tensor takes =
            part(moves).logical_and(table_[kFormula][0].view({-1, 1, 1}) == static_cast<int>(formula));
        for (size_t i = 0; i < state.size(); ++i) {
          if (!next[i].is_same(state[i])) at::where_out(state[i], takes, next[i], state[i]);
        }
      }
    }
  }

  at::Tensor table_;  // [setting, group, slot]
  at::Tensor group_of_weight_;
  std::vector<double> on_device_;  // What that holds.
  at::Tensor weight_of_block_;
  std::set<Formula> formulas_;
};

}  // namespace

std::unique_ptr<Optimizer> make_aten_optimizer(Store& store, OptimizerOptions options) {
  return std::make_unique<AtenOptimizer>(store, std::move(options));
}

}  // namespace hfta::fused
