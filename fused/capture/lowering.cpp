#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <map>
#include <set>

#include "fused/capture/hook.h"
#include "fused/capture/rewritings.h"
#include "fused/graph/operators.h"

namespace hfta::fused {
namespace {

// Each gives an undefined tensor for a call that it leaves alone.
using Lowering = at::Tensor (*)(Arguments);

at::Tensor tensor_at(Arguments arguments, size_t place) {
  return arguments[place].toOptional<at::Tensor>().value_or(at::Tensor());
}
bool is_number(const c10::IValue& value, double number) { return value.toScalar().toDouble() == number; }

// Its gradient at zero is zero, as PyTorch's is.
at::Tensor root_of(const at::Tensor& squares) {
  const at::Tensor is_zero = squares.eq(0);
  return squares.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0);
}

at::Tensor weight_norm(Arguments arguments) {
  const at::Tensor direction = tensor_at(arguments, 0);
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < direction.dim(); ++axis) {
    if (axis != arguments[2].toInt()) axes.push_back(axis);
  }
  if (axes.empty() || arguments[2].toInt() < -1) return {};
  return direction.mul(tensor_at(arguments, 1).div(direction.square().sum(axes, /*keepdim=*/true).sqrt()));
}

// A constant sparse matrix becomes its entries, each of which adds a row of the other factor to one of the result.
at::Tensor sparse_product(Arguments arguments) {
  const at::Tensor matrix = tensor_at(arguments, 0), x = tensor_at(arguments, 1);
  if (matrix.layout() == at::kStrided || matrix.requires_grad() || matrix.dim() != 2 || x.layout() != at::kStrided ||
      x.dim() != 2) {
    return {};
  }
  const at::Tensor entries = matrix.to_sparse().coalesce(), places = entries.indices();
  const at::Tensor parts = x.index_select(0, places[1]).mul(entries.values().unsqueeze(1));
  return at::zeros({matrix.size(0), x.size(1)}, x.options()).index_add(0, places[0], parts);
}

at::Tensor matrix_product(Arguments arguments) {
  const at::Tensor a = tensor_at(arguments, 0), b = tensor_at(arguments, 1);
  if (a.layout() != at::kStrided || b.layout() != at::kStrided) return sparse_product(arguments);
  if (!a.is_cpu() || a.dim() < 2 || b.dim() < 1) return {};
  if (b.dim() == 1) return a.matmul(b.unsqueeze(1)).squeeze(-1);
  const auto stack_of = [](const at::Tensor& x) { return x.sizes().slice(0, x.dim() - 2); };
  if (b.dim() == 2 || stack_of(a) == stack_of(b)) return {};
  const auto whole = [&, stack = at::infer_size(stack_of(a), stack_of(b))](const at::Tensor& x) {
    std::vector<int64_t> sizes = stack;
    sizes.insert(sizes.end(), {x.size(-2), x.size(-1)});
    return x.expand(sizes);
  };
  return whole(a).matmul(whole(b));
}

at::Tensor product_with_term(Arguments arguments) {
  const at::Tensor term = tensor_at(arguments, 0), a = tensor_at(arguments, 1), b = tensor_at(arguments, 2);
  if (a.layout() != at::kStrided || !is_number(arguments[4], 1) || !is_number(arguments[3], 1)) {
    const at::Tensor product = a.matmul(b).mul(arguments[4].toScalar());
    return is_number(arguments[3], 0) ? product : product.add(term, arguments[3].toScalar());
  }
  if (b.dim() > 2 || term.sizes() != at::IntArrayRef{b.size(1)}) return a.matmul(b).add(term);
  return b.t().is_contiguous() ? at::Tensor() : at::linear(a, b.t(), term);  // The graph finds the first by itself.
}

// A cache of keys starts as an empty tensor.
at::Tensor joined(Arguments arguments) {
  std::vector<at::Tensor> parts = arguments[0].toTensorVector();
  const auto has_first_type = [&](const at::Tensor& one) { return one.dtype() == parts[0].dtype(); };
  if (!std::ranges::all_of(parts, has_first_type)) return {};
  const bool had_empty =
      std::erase_if(parts, [](const at::Tensor& one) { return one.numel() == 0 && !one.requires_grad(); }) > 0;
  if (!had_empty || parts.empty()) return {};
  return parts.size() == 1 ? parts[0].clone(at::MemoryFormat::Contiguous) : at::cat(parts, arguments[1].toInt());
}

at::Tensor filled(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0);
  if (!x.requires_grad()) return {};
  return x.copy_(at::full({}, arguments.size() > 1 ? arguments[1].toScalar() : 0, x.options()));
}

at::Tensor instance_norm(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0);
  if (tensor_at(arguments, 3).defined() || !arguments[5].toBool()) return {};
  return at::group_norm(x, x.size(1), tensor_at(arguments, 1), tensor_at(arguments, 2), arguments[7].toDouble());
}

at::Tensor rms_norm(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0), weight = tensor_at(arguments, 2);
  if (x.scalar_type() != at::kFloat) return {};
  std::vector<int64_t> axes;
  for (auto axis = -std::ssize(arguments[1].toIntVector()); axis < 0; ++axis) axes.push_back(axis);
  const double eps = arguments[3].toOptional<double>().value_or(std::numeric_limits<float>::epsilon());
  const at::Tensor y = x.mul(x.square().mean(axes, /*keepdim=*/true).add(eps).rsqrt());
  return weight.defined() ? y.mul(weight) : y;
}

// The position of the axes is 1, and that of `keepdim` 3.
at::Tensor variance(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0);
  if (!x.is_floating_point() || arguments[1].isNone()) return {};
  const std::vector<int64_t> axes = arguments[1].toIntVector();
  const at::Tensor squares = x.sub(x.mean(axes, /*keepdim=*/true)).square().sum(axes, arguments[3].toBool());
  const double correction = arguments[2].isNone() ? 1 : arguments[2].toScalar().toDouble();
  const double count = static_cast<double>(x.numel()) / static_cast<double>(squares.numel());
  return squares.div(std::max(0.0, count - correction));
}

at::Tensor deviation(Arguments arguments) {
  const at::Tensor squares = variance(arguments);
  return squares.defined() ? root_of(squares) : squares;
}

at::Tensor vector_norm(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0);
  if (!x.is_floating_point() || arguments[1].isNone() || !is_number(arguments[1], 2)) return {};
  if (arguments.size() > 4 && !arguments[4].isNone()) return {};
  const std::vector<int64_t> axes = arguments[2].isNone() ? std::vector<int64_t>() : arguments[2].toIntVector();
  return root_of(x.square().sum(axes, arguments[3].toBool()));
}

// No kernel has the gradient of a mask, such as a learnt bias by position.
at::Tensor attention(Arguments arguments) {
  const at::Tensor mask = tensor_at(arguments, op::Attention::kMask);
  return mask.defined() && mask.requires_grad() ? attention_in_parts(arguments) : at::Tensor();
}

at::Tensor gated_unit(Arguments arguments) {
  const std::vector<at::Tensor> halves = tensor_at(arguments, 0).chunk(2, arguments[1].toInt());
  return halves[0].mul(halves[1].sigmoid());
}

at::Tensor parametric_relu(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0);
  if (x.dim() < 2) return {};
  std::vector<int64_t> by_channel(x.dim(), 1);
  by_channel[1] = -1;
  return at::where(x.gt(0), x, x.mul(tensor_at(arguments, 1).reshape(by_channel)));
}

// Against probabilities, as mixup makes.
at::Tensor cross_entropy(Arguments arguments) {
  const at::Tensor x = tensor_at(arguments, 0), target = tensor_at(arguments, 1);
  const bool is_plain = !tensor_at(arguments, 2).defined() && arguments[3].toInt() == at::Reduction::Mean;
  if (!is_plain || x.dim() < 2 || target.sizes() != x.sizes() || !target.is_floating_point()) return {};
  const double smoothing = arguments[5].toDouble();
  return x.log_softmax(1)
      .mul(target.mul(1 - smoothing).add(smoothing / static_cast<double>(x.size(1))))
      .sum(1)
      .mean()
      .neg();
}

// One axis at a time, each by the matrix that the operator makes of an identity.
at::Tensor interpolation(const c10::OperatorHandle& op, Arguments arguments) {
  at::Tensor x = tensor_at(arguments, 0);
  if (!x.is_floating_point() || x.dim() != 4) return {};
  for (const int64_t axis : {3, 2}) {
    std::vector<c10::IValue> stack(arguments.begin(), arguments.end());
    stack[0] = at::eye(x.size(axis), x.options()).view({-1, 1, 1, x.size(axis)});
    if (!stack[1].isNone()) stack[1] = std::vector<int64_t>{1, stack[1].toIntVector()[axis - 2]};
    if (!stack[3].isNone()) stack[3] = std::vector<double>{1, stack[3].toDoubleVector()[axis - 2]};
    {
      const Hook::Unseen unseen;
      op.callBoxed(stack);
    }
    const at::Tensor matrix = stack[0].toTensor().flatten(1).t().contiguous();
    x = at::linear(x.transpose(axis, 3), matrix).transpose(axis, 3);
  }
  return x;
}

}  // namespace

Rewritten through_known_operators(const c10::OperatorHandle& op, Arguments arguments, c10::Device device) {
  static const std::map<std::string, Lowering> everywhere = {
      {"aten::_weight_norm", weight_norm},
      {"aten::matmul", matrix_product},
      {"aten::mm", sparse_product},
      {"aten::_sparse_mm", sparse_product},
      {"aten::instance_norm", instance_norm},
      {"aten::cat", joined},
      {"aten::zero_", filled},
      {"aten::fill_.Scalar", filled},
      {"aten::expand_as", [](Arguments both) { return tensor_at(both, 0).expand(tensor_at(both, 1).sizes()); }},
      {"aten::type_as", [](Arguments both) { return tensor_at(both, 0).to(tensor_at(both, 1).options()); }}};
  // An accelerator has a good call of its own for each of these, where a CPU would leave our kernels.
  static const std::map<std::string, Lowering> on_cpu = {{"aten::addmm", product_with_term},
                                                         {"aten::baddbmm", product_with_term},
                                                         {"aten::rms_norm", rms_norm},
                                                         {"aten::var.dim", variance},
                                                         {"aten::var.correction", variance},
                                                         {"aten::std.dim", deviation},
                                                         {"aten::std.correction", deviation},
                                                         {"aten::linalg_vector_norm", vector_norm},
                                                         {"aten::norm.ScalarOpt_dim", vector_norm},
                                                         {"aten::scaled_dot_product_attention", attention},
                                                         {"aten::glu", gated_unit},
                                                         {"aten::prelu", parametric_relu},
                                                         {"aten::cross_entropy_loss", cross_entropy}};
  static const std::set<std::string> composites = {"aten::einsum", "aten::outer",     "aten::cosine_similarity",
                                                   "aten::kl_div", "aten::max.other", "aten::min.other"};
  const std::string name = name_of(op);
  at::Tensor result;
  if (everywhere.contains(name)) result = everywhere.at(name)(arguments);
  if (device.is_cpu() && on_cpu.contains(name)) result = on_cpu.at(name)(arguments);
  if (device.is_cpu() && (name == "aten::upsample_bilinear2d.vec" || name == "aten::upsample_bicubic2d.vec"))
    result = interpolation(op, arguments);
  if (result.defined()) return {{result}};
  if (!device.is_cpu() || !composites.contains(name)) return {};
  std::vector<c10::IValue> stack(arguments.begin(), arguments.end());
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, stack);
  return stack;
}

}  // namespace hfta::fused
