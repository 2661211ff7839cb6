#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"
#include "fused/core/tensors.h"

namespace hfta::fused {
namespace {

// LibTorch's kernels for a GPU give the rows an axis of CUDA's grid, which is no longer than this.
constexpr int64_t kMostAttentionRows = 65'535;

// How much of its gradient each of `tokens`, [trials, count], passes on to its row of the table.
at::Tensor gradient_shares(const at::Tensor& tokens, const at::Tensor& table, int64_t padding, bool by_frequency) {
  at::Tensor shares = tokens.ne(padding).to(table.scalar_type());
  if (!by_frequency) return shares;
  const at::Tensor counts = table.new_zeros({table.size(0), table.size(1)}, at::kLong);
  return shares.div_(counts.scatter_add_(1, tokens, at::ones_like(tokens)).gather(1, tokens));
}

}  // namespace

// Each trial looks in its own table, so a token that is out of range is an error, and never another trial's row.
Kernel rule_for(const op::Embedding& embedding, const FusedGraph& graph, const Node& node) {
  const ValueId indices = node.tensor(1);
  const int64_t padding = embedding.padding;
  const bool by_frequency = embedding.scales_by_frequency;
  const std::vector<int64_t> result = with_trials(graph.width(), graph.values[node.results[0]].sizes);
  return [=, &graph, &node](Frame& frame) {
    const at::Tensor table = graph.for_each_trial(frame, node.tensor(0));
    const auto tokens = [&] { return graph.for_each_trial(frame, indices).reshape({graph.width(), -1}).to(at::kLong); };
    at::Tensor rows = graph.is_per_trial(indices)
                          ? table.gather(1, tokens().unsqueeze(2).expand({-1, -1, table.size(2)}))
                          : table.index_select(1, frame.values[indices].flatten());
    if (rows.requires_grad() && (padding >= 0 || by_frequency)) {  // The same values, with a scaled gradient.
      rows = rows.detach().lerp(rows, gradient_shares(tokens(), table, padding, by_frequency).unsqueeze(2));
    }
    frame.values[node.results[0]] = rows.reshape(result);
  };
}

Kernel rule_for(const op::Attention& /*attention*/, const FusedGraph& graph, const Node& node) {
  using enum op::Attention::Position;
  const std::vector<int64_t>& result = graph.values[node.results[0]].sizes;
  const ValueId mask = node.tensor(kMask);

  // LibTorch's fast kernels take exactly four axes, so the trials join the rows if there are four already.
  const bool joins_rows = result.size() >= 4;
  const auto folded = [=, &graph](const Frame& frame, ValueId id) {
    at::Tensor value = aligned(graph, frame, id, result.size());
    if (!value.defined() || !joins_rows) return value;
    std::vector<int64_t> sizes = value.sizes().vec();
    sizes[1] = result[0];
    return value.expand(sizes).flatten(0, 1);
  };
  const bool mask_broadcasts = mask != kNoValue && !graph.is_per_trial(mask) &&
                               (graph.values[mask].sizes.size() < result.size() || graph.values[mask].sizes[0] == 1);

  const bool scale_varies = graph.varies(node.arguments[kScale]);
  const TrialNumbers scales(scale_varies ? graph.numbers(node.arguments[kScale]) : std::vector<double>());
  return [=, &graph, &node, attend = OperatorCall(graph, node)](Frame& frame) {
    at::Tensor query = folded(frame, node.tensor(kQuery));
    const at::Tensor key = folded(frame, node.tensor(kKey)), value = folded(frame, node.tensor(kValue));
    const at::Tensor visible = mask_broadcasts ? frame.values[mask] : folded(frame, mask);
    if (scale_varies) {
      const at::Tensor by_trial = query.unflatten(0, {graph.width(), -1});
      query = by_trial.mul(scales.like(by_trial)).flatten(0, 1);
    }
    const bool is_cut = !query.is_cpu() && query.size(0) > kMostAttentionRows;
    std::vector<at::Tensor> parts;
    for (int64_t first = 0; first < (is_cut ? query.size(0) : 1); first += kMostAttentionRows) {
      const auto part = [&](const at::Tensor& x) { return is_cut ? x.slice(0, first, first + kMostAttentionRows) : x; };
      OperatorCall::Arguments given = {{kQuery, part(query)}, {kKey, part(key)}, {kValue, part(value)}};
      if (visible.defined()) given.emplace_back(kMask, mask_broadcasts ? visible : part(visible));
      if (scale_varies) given.emplace_back(kScale, 1.0);
      parts.push_back(attend(given)[0]);
    }
    const at::Tensor y = is_cut ? at::cat(parts) : parts[0];
    frame.values[node.results[0]] = joins_rows ? y.unflatten(0, {graph.width(), -1}) : y;
  };
}

}  // namespace hfta::fused
