#include <ATen/ops/empty.h>

#include <cmath>

#include "fused/core/tensors.h"
#include "fused/cuda/kernels/attention.h"
#include "fused/cuda/kernels/layer_norm.h"
#include "fused/cuda/ops/op.h"
#include "fused/cuda/runtime/launch.h"

namespace hfta::fused::cuda {
namespace {

Heads heads_of(const at::Tensor& tensor) {
  return {floats(tensor), tensor.stride(0), tensor.stride(1), tensor.stride(2), tensor.stride(3)};
}

// With a token's heads side by side, as the linear layers on either side have them.
at::Tensor empty_heads(const at::Tensor& like) {
  return at::empty(like.transpose(2, 3).sizes(), like.options()).transpose(2, 3);
}

}  // namespace

Kernel rule_for(const op::LayerNorm& /*norm*/, const FusedGraph& graph, const Node& node, const Pass* pass) {
  using enum op::LayerNorm::Position;
  if (node.tensor(kWeight) == kNoValue || node.tensor(kBias) == kNoValue || graph.varies(node)) return {};
  const int64_t size = graph.values[node.tensor(kWeight)].count();
  const int64_t rows = graph.values[node.tensor(kInput)].count() / size;

  return [=, &graph, &node, eps = static_cast<float>(graph.numbers(node.arguments[kEps])[0])](Frame& frame) {
    const at::Tensor x = operand(graph, frame, node, kInput, {rows, size}, 0).contiguous();
    const at::Tensor weight = operand(graph, frame, node, kWeight, {size}, 1);
    const at::Tensor bias = operand(graph, frame, node, kBias, {size}, 1);
    const at::Tensor moments = at::empty({graph.width(), rows, 2}, x.options());
    const at::Tensor y = at::empty(with_trials(graph.width(), graph.values[node.results[0]].sizes), x.options());
    const auto in = [=] {  // Whoever holds this holds the tensors.
      return NormRows{floats(x),
                      floats(weight),
                      weight.stride(0),
                      static_cast<int>(x.size(0)),
                      static_cast<int>(rows),
                      static_cast<int>(size),
                      static_cast<Pack<float, 2>*>(moments.data_ptr())};
    };
    launch(x.device(), LayerNorm{in(), floats(bias), bias.stride(0), eps, floats(y)});

    const auto backward = [=, &graph, &node](const at::Tensor& gradient, const auto& wanted) {
      const at::Tensor dy = gradient.contiguous();
      Tensors results(2);
      if (wanted[kWeight] || wanted[kBias]) {
        results = pass->gradients(graph, {node.tensor(kWeight), node.tensor(kBias)}, [=](const Tensors& to) {
          launch(dy.device(), LayerNormWeightGradients{in(), floats(dy), floats(to[0]), floats(to[1]), to[0].stride(0),
                                                       to[1].stride(0)});
        });
      }
      const at::Tensor dx = wanted[kInput] ? at::empty(dy.sizes(), dy.options()) : at::Tensor();
      if (dx.defined()) launch(dy.device(), LayerNormInputGradient{in(), floats(dy), floats(dx)});
      return Tensors{dx, {}, results[0], results[1]};
    };
    give_result(frame, node, y, 4, backward);
  };
}

Kernel rule_for(const op::Attention& attributes, const FusedGraph& graph, const Node& node, const Pass* /*pass*/) {
  using enum op::Attention::Position;
  const std::vector<int64_t>& sizes = graph.values[node.tensor(kQuery)].sizes;
  if (sizes.size() != 4 || graph.values[node.tensor(kKey)].sizes != sizes ||
      graph.values[node.tensor(kValue)].sizes != sizes || node.tensor(kMask) != kNoValue || graph.varies(node) ||
      Attention::room_for(sizes[2], sizes[3]) > Attention::kRoom) {
    return {};
  }
  const double scale = attributes.has_scale ? graph.numbers(node.arguments[kScale])[0] : 1 / std::sqrt(sizes[3]);

  return [=, &graph, &node, causal = attributes.is_causal](Frame& frame) {
    Tensors qkv;
    for (const size_t place : {kQuery, kKey, kValue}) qkv.push_back(operand(graph, frame, node, place, sizes, 1));
    const auto attention = [=](const at::Tensor& result) {
      const auto size = [&](int64_t axis) { return static_cast<int>(result.size(axis)); };
      return Attention{size(0),
                       size(1),
                       size(2),
                       size(3),
                       size(4),
                       causal,
                       static_cast<float>(scale),
                       heads_of(qkv[0]),
                       heads_of(qkv[1]),
                       heads_of(qkv[2]),
                       heads_of(result)};
    };
    const at::Tensor y = empty_heads(qkv[0]);
    launch(y.device(), attention(y));

    give_result(frame, node, y, 3, [=](const at::Tensor& gradient, const auto& /*wanted*/) {
      const at::Tensor dy = gradient.stride(4) == 1 ? gradient : gradient.contiguous();
      Tensors results{empty_heads(dy), empty_heads(dy), empty_heads(dy)};
      Attention kernel = attention(dy);
      kernel.of_query = heads_of(results[0]);
      kernel.of_key = heads_of(results[1]);
      kernel.of_value = heads_of(results[2]);
      launch(dy.device(), kernel);
      return results;
    });
  };
}

}  // namespace hfta::fused::cuda
