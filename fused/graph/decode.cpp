#include "fused/graph/passes.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "fused/graph/pointwise.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

// A node's arguments, by their names in its schema.
class Spelling {
 public:
  Spelling(const Graph& graph, const Node& node)
      : name(base_name(node.name)), node(node), graph_(graph), handle_(operator_named(node.name)) {}

  // None if the schema has no such argument, or it is a tensor or a real number.
  [[nodiscard]] c10::IValue operator[](const char* argument) const {
    const std::optional<int> position = handle_.schema().argumentIndexWithName(argument);
    const auto* constant = position ? std::get_if<c10::IValue>(&node.arguments[*position]) : nullptr;
    return constant ? *constant : c10::IValue();
  }
  [[nodiscard]] bool is_true(const char* argument) const {
    return (*this)[argument].isBool() && (*this)[argument].toBool();
  }
  // ATen lets one entry stand for all axes. Empty if the list is, or is absent.
  [[nodiscard]] std::vector<int64_t> per_axis(const char* argument, size_t axes) const {
    std::vector<int64_t> list = (*this)[argument].isList() ? (*this)[argument].toIntVector() : std::vector<int64_t>();
    if (list.size() == 1) list.resize(axes, list.front());
    return list;
  }
  [[nodiscard]] const Value& value(size_t position) const { return graph_.values[node.tensor(position)]; }
  [[nodiscard]] int64_t axis(int64_t given) const { return c10::maybe_wrap_dim(given, std::ssize(value(0).sizes)); }
  [[nodiscard]] at::Reduction::Reduction reduction() const {
    return static_cast<at::Reduction::Reduction>((*this)["reduction"].toInt());
  }

  std::string_view name;
  const Node& node;

 private:
  const Graph& graph_;
  c10::OperatorHandle handle_;
};

Operator decode_linear(const Spelling& call) {
  const Value& weight = call.value(op::Linear::kWeight);
  if (weight.sizes.size() != 2 || weight.count() == 0 || call.value(op::Linear::kInput).count() == 0) return {};
  const bool has_bias = call.node.tensor(op::Linear::kBias) != kNoValue;
  if (has_bias && call.value(op::Linear::kBias).sizes != std::vector{weight.sizes[0]}) return {};
  return op::Linear();
}

Operator decode_convolution(const Spelling& call) {
  const std::vector<int64_t>& filter = call.value(op::Convolution::kWeight).sizes;
  if (call.value(op::Convolution::kInput).sizes.size() != filter.size()) return {};
  const size_t axes = filter.size() - 2;
  op::Convolution convolution{.stride = call.per_axis("stride", axes),
                              .dilation = call.per_axis("dilation", axes),
                              .padding = call.per_axis("padding", axes),
                              .groups = call["groups"].toInt(),
                              .is_transposed = call.name.starts_with("conv_transpose") || call.is_true("transposed")};
  for (size_t axis = 0; axis < axes && call["padding"].isString(); ++axis) {
    const bool is_same = call["padding"].toStringRef() == "same";
    convolution.padding.push_back(is_same ? convolution.dilation[axis] * (filter[2 + axis] - 1) / 2 : 0);
  }
  return convolution;
}

Operator decode_pool(const Spelling& call) {
  const auto axes = static_cast<size_t>(call.name[call.name.find_first_of("123")] - '0');
  op::Pool pool{.axes = axes,
                .is_max = call.name.find("max") != std::string_view::npos,
                .is_adaptive = call.name.starts_with("adaptive"),
                .kernel = call.per_axis("kernel_size", axes),
                .stride = call.per_axis("stride", axes),
                .padding = call.per_axis("padding", axes),
                .dilation = call.per_axis("dilation", axes),
                .counts_padding = call.is_true("count_include_pad"),
                .divisor = call["divisor_override"].toOptional<int64_t>()};
  if (pool.stride.empty()) pool.stride = pool.kernel;
  pool.dilation.resize(pool.kernel.size(), 1);
  return pool;
}

template <op::Reduction::Kind kKind>
Operator decode_reduction(const Spelling& call) {
  op::Reduction reduction{kKind, call.per_axis("dim", 1)};
  if (reduction.axes.empty() || call.value(0).sizes.empty()) {
    reduction.axes.resize(call.value(0).sizes.size());
    std::iota(reduction.axes.begin(), reduction.axes.end(), 0);
  }
  for (int64_t& axis : reduction.axes) axis = call.axis(axis);
  std::ranges::sort(reduction.axes);
  return reduction;
}

Operator decode_argmax(const Spelling& call) {
  if (call["dim"].isNone() || call.value(0).sizes.empty()) return {};
  return op::Argmax{call.axis(call["dim"].toInt()), call.is_true("keepdim")};
}

Operator decode_batch_norm(const Spelling& call) {
  return call.node.writes.size() == 1 ? Operator() : op::BatchNorm{call.is_true("training")};
}

Operator decode_layer_norm(const Spelling& call) {
  return op::LayerNorm{std::ssize(call["normalized_shape"].toIntVector())};
}
Operator decode_group_norm(const Spelling& call) { return op::GroupNorm{call["num_groups"].toInt()}; }

Operator decode_embedding(const Spelling& call) {
  if (call.value(op::Embedding::kTable).sizes.size() != 2) return {};
  return op::Embedding{call["padding_idx"].toInt(), call.is_true("scale_grad_by_freq")};
}

Operator decode_attention(const Spelling& call) {
  if (call.node.random_site >= 0) return {};
  return op::Attention{call.is_true("is_causal"),
                       std::holds_alternative<NumberArgument>(call.node.arguments[op::Attention::kScale])};
}

Operator decode_softmax(const Spelling& call) {
  if (call.value(0).sizes.empty()) return {};
  return op::Softmax{call.axis(call["dim"].toInt()), call.name == "log_softmax"};
}

Operator decode_gelu(const Spelling& call) {
  return call["approximate"].toStringRef() == "none" ? op::Activation{op::Activation::kGelu} : Operator();
}

Operator decode_dropout(const Spelling& call) {
  return call.node.random_site >= 0 ? Operator(op::Dropout()) : op::Reshape();
}
Operator decode_unbind(const Spelling& call) { return op::Rearrange{call.axis(call["dim"].toInt())}; }

Operator decode_pad(const Spelling& call) {
  const bool has_number = std::holds_alternative<NumberArgument>(call.node.arguments[3]);
  return op::Gather{has_number ? std::optional<size_t>(3) : std::nullopt};
}

Operator decode_class_loss(const Spelling& call) {
  return op::ClassLoss{call.name == "cross_entropy_loss", call.reduction(), call["ignore_index"].toInt()};
}

template <op::ElementLoss::Kind kKind>
Operator decode_element_loss(const Spelling& call) {
  return op::ElementLoss{kKind, call.reduction()};
}

struct Traits {
  std::variant<Operator, Operator (*)(const Spelling&)> decoding;  // The operator itself, if its name says all.
  HalfPrecision half_precision = HalfPrecision::kStaysFull;
};

// A name with no overload stands for all its overloads that have no line of their own.
const std::map<std::string_view, Traits>& traits_table() {
  using enum HalfPrecision;
  using op::Activation, op::ElementLoss, op::Gather, op::Rearrange, op::Reshape;
  static const std::map<std::string_view, Traits> table = {
      {"linear", {decode_linear, kLowered}},
      {"matmul", {op::MatrixProduct(), kLowered}},
      {"mm", {op::MatrixProduct(), kLowered}},
      {"bmm", {op::MatrixProduct(), kLowered}},
      {"addmm", {Operator(), kLowered}},
      {"baddbmm", {Operator(), kLowered}},
      {"einsum", {Operator(), kLowered}},
      {"scaled_dot_product_attention", {decode_attention, kLowered}},
      {"convolution", {decode_convolution, kLowered}},
      {"conv1d", {decode_convolution, kLowered}},
      {"conv2d", {decode_convolution, kLowered}},
      {"conv3d", {decode_convolution, kLowered}},
      {"conv_transpose1d", {decode_convolution, kLowered}},
      {"conv_transpose2d", {decode_convolution, kLowered}},
      {"conv_transpose3d", {decode_convolution, kLowered}},

      {"max_pool1d", {decode_pool, kPassedOn}},
      {"max_pool2d", {decode_pool, kPassedOn}},
      {"max_pool3d", {decode_pool, kPassedOn}},
      {"max_pool1d_with_indices", {decode_pool}},
      {"max_pool2d_with_indices", {decode_pool}},
      {"max_pool3d_with_indices", {decode_pool}},
      {"avg_pool1d", {decode_pool}},
      {"avg_pool2d", {decode_pool}},
      {"avg_pool3d", {decode_pool}},
      {"adaptive_avg_pool1d", {decode_pool}},
      {"adaptive_avg_pool2d", {decode_pool}},
      {"adaptive_avg_pool3d", {decode_pool}},
      {"adaptive_max_pool1d", {decode_pool}},
      {"adaptive_max_pool2d", {decode_pool}},
      {"adaptive_max_pool3d", {decode_pool}},
      {"sum", {decode_reduction<op::Reduction::kSum>}},
      {"mean", {decode_reduction<op::Reduction::kMean>}},
      {"amax", {decode_reduction<op::Reduction::kMax>}},
      {"argmax", {decode_argmax}},

      {"batch_norm", {decode_batch_norm}},
      {"layer_norm", {decode_layer_norm}},
      {"group_norm", {decode_group_norm}},
      {"embedding", {decode_embedding}},
      {"softmax.int", {decode_softmax}},
      {"log_softmax.int", {decode_softmax}},
      {"dropout", {decode_dropout}},

      {"relu", {Activation{Activation::kRelu}, kPassedOn}},
      {"leaky_relu", {Activation{Activation::kLeakyRelu}}},
      {"elu", {Activation{Activation::kElu}}},
      {"gelu", {decode_gelu}},
      {"silu", {Activation{Activation::kSilu}}},
      {"tanh", {Activation{Activation::kTanh}}},
      {"sigmoid", {Activation{Activation::kSigmoid}}},
      {"relu6", {Activation{Activation::kRelu6}}},
      {"hardtanh", {Activation{Activation::kHardTanh}}},
      {"hardsigmoid", {Activation{Activation::kHardSigmoid}}},
      {"hardswish", {Activation{Activation::kHardSwish}}},

      {"to", {op::Cast()}},
      {"to.other", {}},
      {"_to_copy", {op::Cast()}},

      {"reshape", {Reshape(), kPassedOn}},
      {"flatten", {Reshape(), kPassedOn}},
      {"unflatten", {Reshape(), kPassedOn}},
      {"squeeze", {Reshape(), kPassedOn}},
      {"unsqueeze", {Reshape(), kPassedOn}},
      {"alias", {Reshape()}},
      {"clone", {Reshape()}},
      {"detach", {Reshape()}},
      {"contiguous", {Reshape()}},
      {"t", {Rearrange(), kPassedOn}},
      {"transpose", {Rearrange(), kPassedOn}},
      {"permute", {Rearrange(), kPassedOn}},
      {"select", {Rearrange(), kPassedOn}},
      {"slice", {Rearrange(), kPassedOn}},
      {"narrow", {Rearrange(), kPassedOn}},
      {"narrow.Tensor", {}},
      {"split", {Rearrange(), kPassedOn}},
      {"chunk", {Rearrange(), kPassedOn}},
      {"unbind.int", {decode_unbind, kPassedOn}},
      {"movedim", {Rearrange()}},
      {"mT", {Rearrange()}},
      {"numpy_T", {Rearrange()}},
      {"swapaxes", {Rearrange()}},
      {"split_with_sizes", {Rearrange()}},
      {"expand", {Rearrange()}},
      {"repeat", {Rearrange()}},
      {"flip", {Rearrange()}},
      {"roll", {Rearrange()}},
      {"cat", {Rearrange()}},
      {"stack", {Rearrange()}},
      {"concat", {Rearrange()}},
      {"concatenate", {Rearrange()}},
      {"swapdims", {Rearrange()}},
      {"broadcast_to", {Rearrange()}},
      {"tile", {Rearrange()}},
      {"repeat_interleave.self_int", {Rearrange()}},
      {"pixel_shuffle", {Rearrange()}},
      {"pixel_unshuffle", {Rearrange()}},
      {"channel_shuffle", {Rearrange()}},
      {"unfold", {Rearrange()}},
      {"diagonal", {Rearrange()}},
      {"unsafe_chunk", {Rearrange()}},
      {"unsafe_split", {Rearrange()}},

      {"index.Tensor", {Gather()}},
      {"index_select", {Gather()}},
      {"gather", {Gather()}},
      {"take_along_dim", {Gather()}},
      {"index_copy", {Gather()}},
      {"tril", {Gather()}},
      {"triu", {Gather()}},
      {"im2col", {Gather()}},
      {"upsample_nearest1d", {Gather()}},
      {"upsample_nearest2d", {Gather()}},
      {"upsample_nearest3d", {Gather()}},
      {"_upsample_nearest_exact2d", {Gather()}},
      {"pad", {decode_pad}},
      {"constant_pad_nd", {Gather{2}}},

      {"cross_entropy_loss", {decode_class_loss}},
      {"nll_loss", {decode_class_loss}},
      {"nll_loss_nd", {decode_class_loss}},
      {"mse_loss", {decode_element_loss<ElementLoss::kSquared>}},
      {"l1_loss", {decode_element_loss<ElementLoss::kAbsolute>}},
      {"smooth_l1_loss", {decode_element_loss<ElementLoss::kSmoothAbsolute>}},
      {"huber_loss", {decode_element_loss<ElementLoss::kHuber>}},
      {"binary_cross_entropy_with_logits", {decode_element_loss<ElementLoss::kLogistic>}},
  };
  return table;
}

const Traits* traits_of(const Node& node) {
  constexpr std::string_view kLibrary = "aten::";
  const bool writes_into_argument = !node.writes.empty() && node.name != "aten::batch_norm";  // As `out=` does.
  if (!node.name.starts_with(kLibrary) || writes_into_argument) return nullptr;
  for (const std::string_view name : {std::string_view(node.name).substr(kLibrary.size()), base_name(node.name)}) {
    if (const auto found = traits_table().find(name); found != traits_table().end()) return &found->second;
  }
  return nullptr;
}

}  // namespace

void decode_operators(Graph& graph) {
  for (Node& node : graph.nodes) {
    const Traits* traits = traits_of(node);
    if (traits) {
      const auto* known = std::get_if<Operator>(&traits->decoding);
      node.op = known ? *known : std::get<1>(traits->decoding)(Spelling(graph, node));
      node.half_precision = traits->half_precision;
    }
    if (node.name == "hfta::uniform") node.op = op::Uniform();
    if (node.name == "hfta::recurrence") {
      node.op = op::Recurrence{static_cast<op::Recurrence::Kind>(Spelling(graph, node)["kind"].toInt())};
    }
    if (!node.as<op::Opaque>()) continue;
    if (auto expression = expression_of(graph, node)) node.op = op::Pointwise{*std::move(expression)};
  }
}

}  // namespace hfta::fused
