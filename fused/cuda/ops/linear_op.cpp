#include "fused/backend/rules.h"
#include "fused/core/tensors.h"
#include "fused/cuda/ops/multiply.h"

namespace hfta::fused::cuda {
namespace {

// Past this many multiply-adds per trial, the launches that we save matter less than cuBLAS's faster products.
constexpr int64_t kMostLinearWork = int64_t{1} << 24;
// An embedding's gradient is a product with a row for every entry.
constexpr int64_t kMostEntries = 256;

// These take [trials, lines, steps] and [trials, steps, lines], with a last stride of 1.
Along along(const at::Tensor& matrix, const at::Tensor& gate = {}) {
  return {{floats(matrix), floats(gate), stack_of(matrix)}, {static_cast<int>(matrix.stride(1))}, {1}};
}
Across across(const at::Tensor& matrix, const at::Tensor& gate = {}) {
  return {{floats(matrix), floats(gate), stack_of(matrix)}, {1}, {static_cast<int>(matrix.stride(1))}};
}

// `to` is [trials, rows, columns], and contiguous within a trial.
ProductSizes sizes_of(const at::Tensor& to, int64_t depth) {
  return {static_cast<int>(to.size(0)), static_cast<int>(to.size(1)), static_cast<int>(to.size(2)),
          static_cast<int>(depth)};
}
Result result_in(const at::Tensor& to) {
  return {.data = floats(to), .stack = stack_of(to), .row = {static_cast<int>(to.size(2))}};
}

template <typename Left, typename Right>
void multiply_into(const at::Tensor& to, const Left& left, const Right& right, const Result& result, int64_t depth) {
  const ProductSizes sizes = sizes_of(to, depth);
  const int64_t large_tiles = sizes.matrices * divide_up(sizes.rows, 64) * divide_up(sizes.columns, 64);
  if (std::min(sizes.rows, sizes.columns) > 32 && large_tiles >= kBusyBlocks / 4) {
    multiply<LargeTile>(to, left, right, result, sizes);
  } else {
    multiply<SmallTile>(to, left, right, result, sizes);
  }
}

}  // namespace

Kernel rule_for(const op::Linear& /*linear*/, const FusedGraph& graph, const Node& node, const Pass* pass) {
  const int64_t outputs = graph.values[node.tensor(1)].sizes[0], inputs = graph.values[node.tensor(1)].sizes[1];
  const int64_t rows = graph.values[node.tensor(0)].count() / inputs;
  if (rows * inputs * outputs > kMostLinearWork) return {};
  const bool drops = !node.epilogue.empty() && !node.ends_in_relu();
  const auto drop = drops ? dropout_of(graph, node.epilogue.back(), pass->backend) : nullptr;

  return [=, &graph, &node, rectifies = !node.epilogue.empty()](Frame& frame) {
    const at::Tensor x = operand(graph, frame, node, 0, {rows, inputs}, 1);
    const at::Tensor weight = operand(graph, frame, node, 1, {outputs, inputs}, 1);
    const at::Tensor bias = operand(graph, frame, node, 2, {outputs}, 1);
    const at::Tensor y = at::empty({graph.width(), rows, outputs}, x.options());
    Result result = result_in(y);
    result.bias = floats(bias);
    result.bias_stack = stack_of(bias);
    result.rectifies = rectifies;
    multiply_into(y, along(x), along(weight), result, inputs);

    const at::Tensor gate = rectifies ? y : at::Tensor();
    const auto backward = [=, &graph, &node](const at::Tensor& gradient, const auto& wanted) {
      const at::Tensor dy = gradient.contiguous().view(y.sizes());
      Tensors results(2);
      if (wanted[1] || wanted[2]) {
        results = pass->gradients(graph, {node.tensor(1), node.tensor(2)}, [=](const Tensors& to) {
          Result sums = result_in(to[0]);
          sums.row_sums = floats(to[1]);
          sums.row_sums_stack = stack_of(to[1]);
          multiply_into(to[0], across(dy, gate), across(x), sums, rows);
        });
      }
      at::Tensor dx;
      if (wanted[0]) {
        dx = at::empty(x.sizes(), x.options());
        multiply_into(dx, along(dy, gate), across(weight), result_in(dx), outputs);
        dx = dx.view(with_trials(graph.width(), graph.values[node.tensor(0)].sizes));
      }
      return Tensors{dx, results[0], results[1]};
    };
    give_result(frame, node, y.view(with_trials(graph.width(), graph.values[node.results[0]].sizes)), 3, backward);
    if (drop) frame.values[node.results[0]] = drop(frame.values[node.results[0]], frame);
  };
}

Kernel rule_for(const op::Embedding& embedding, const FusedGraph& graph, const Node& node, const Pass* pass) {
  using enum op::Embedding::Position;
  const std::vector<int64_t>& shape = graph.values[node.tensor(kTable)].sizes;
  if (shape[0] > kMostEntries || embedding.scales_by_frequency) return {};

  return [&graph, &node, pass, entries = shape[0], size = shape[1],
          tokens = graph.values[node.tensor(kIndices)].count(), padding = embedding.padding](Frame& frame) {
    const at::Tensor table = operand(graph, frame, node, kTable, {entries, size}, 2);
    const at::Tensor indices = operand(graph, frame, node, kIndices, {tokens}, 1);
    const at::Tensor y = at::empty(with_trials(graph.width(), graph.values[node.results[0]].sizes), table.options());
    for_each(y.device(), y.numel(),
             LookUp{floats(table), indices.const_data_ptr<int64_t>(), table.stride(0), indices.stride(0), entries, size,
                    size, tokens, floats(y)});

    give_result(frame, node, y, 1, [=, &graph, &node](const at::Tensor& gradient, const auto&) {
      const at::Tensor dy = gradient.contiguous().view({-1, tokens, size});
      return pass->gradients(graph, {node.tensor(kTable)}, [=](const Tensors& to) {
        multiply<SmallTile>(dy, OneHot{indices.const_data_ptr<int64_t>(), indices.stride(0), padding}, across(dy),
                            result_in(to[0]), sizes_of(to[0], tokens));
      });
    });
  };
}

}  // namespace hfta::fused::cuda
