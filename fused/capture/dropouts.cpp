#include "fused/capture/rewritings.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>

#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

// Alpha dropout sets what it drops to minus this, the limit of SELU far below zero.
constexpr double kSeluFloor = 1.7580993408473766;

// The result is undefined for arguments that LibTorch should refuse in its own words.
at::Tensor feature_or_alpha_dropout(std::string_view name, Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const double rate = arguments[1].toDouble();
  std::vector<int64_t> sizes = x.sizes().vec();
  if (name.starts_with("aten::feature_")) {
    if (x.dim() < 2) return {};
    std::fill(sizes.begin() + 2, sizes.end(), 1);
  }
  const bool in_place = name.ends_with('_');
  const at::Tensor factors = at::dropout(at::ones(sizes, x.options()), rate, /*train=*/true);
  if (name.starts_with("aten::feature_dropout")) return in_place ? x.mul_(factors) : x.mul(factors);

  // The scale and shift keep a mean of 0 and a variance of 1.
  const double scale = rate == 1 ? 0 : 1 / std::sqrt((kSeluFloor * kSeluFloor * rate + 1) * (1 - rate));
  const at::Tensor kept = factors.sign().mul(scale);
  const at::Tensor shift = kept.sub(scale * (1 - rate)).mul(kSeluFloor);
  return in_place ? x.mul_(kept).add_(shift) : x.mul(kept).add(shift);
}

// What a mask adds to the scores: -inf where a Boolean one is false.
at::Tensor as_bias(const at::Tensor& mask, const at::Tensor& scores) {
  if (mask.scalar_type() != at::kBool) return mask.to(scores.scalar_type());
  return at::zeros(mask.sizes(), scores.options()).masked_fill(mask.logical_not(), -INFINITY);
}

}  // namespace

at::Tensor attention_in_parts(Arguments arguments) {
  enum Place : size_t { kQuery, kKey, kValue, kMask, kRate, kCausal, kScale, kSharesHeads };
  const at::Tensor& query = arguments[kQuery].toTensor();
  const at::Tensor mask = arguments[kMask].toOptional<at::Tensor>().value_or(at::Tensor());
  const bool causal = arguments[kCausal].toBool();
  if (query.is_nested() || query.dim() < 2 || (causal && mask.defined())) return {};
  const auto for_each_head = [&](Place place) {
    const at::Tensor& x = arguments[place].toTensor();
    return arguments[kSharesHeads].toBool() ? x.repeat_interleave(query.size(-3) / x.size(-3), -3) : x;
  };
  const at::Tensor key = for_each_head(kKey), value = for_each_head(kValue);
  const double scale = arguments[kScale].toOptional<double>().value_or(1 / std::sqrt(query.size(-1)));

  const at::Tensor scores = query.mul(scale).matmul(key.transpose(-2, -1));
  const auto mix = [&](const at::Tensor& biased) {
    const double rate = arguments[kRate].toDouble();
    return (rate == 0 ? biased.softmax(-1) : at::dropout(biased.softmax(-1), rate, /*train=*/true)).matmul(value);
  };
  if (causal) {
    const at::Tensor earlier = at::ones({scores.size(-2), scores.size(-1)}, scores.options().dtype(at::kBool)).tril();
    return mix(scores.add(as_bias(earlier, scores)));
  }
  if (!mask.defined()) return mix(scores);
  const at::Tensor bias = as_bias(mask, scores);
  const at::Tensor blind = bias.eq(-INFINITY).all(-1, /*keepdim=*/true);  // A query that sees no key gets zeros.
  return mix(scores.add(bias.masked_fill(blind, 0))).masked_fill(blind, 0);
}

Rewritten through_plain_dropout(const c10::OperatorHandle& op, Arguments arguments) {
  static const std::set<std::string_view> dropouts = {"aten::feature_dropout",       "aten::feature_dropout_",
                                                      "aten::alpha_dropout",         "aten::alpha_dropout_",
                                                      "aten::feature_alpha_dropout", "aten::feature_alpha_dropout_"};
  if (!draws(op, arguments)) return {};
  const std::string& name = op.schema().name();
  at::Tensor result;
  if (dropouts.contains(name)) result = feature_or_alpha_dropout(name, arguments);
  if (name == "aten::scaled_dot_product_attention") result = attention_in_parts(arguments);
  if (!result.defined()) return {};
  return {{result}};
}

}  // namespace hfta::fused
