#include "fused/capture/domains.h"

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <fmt/format.h>

#include <limits>
#include <set>

namespace hfta::fused {
namespace {

Domain indices_at(size_t place, int64_t count, bool may_be_negative = false) {
  return {.place = place, .low = may_be_negative ? -count : 0, .high = count - 1};
}

int64_t length_of(const c10::IValue& tensor, int64_t axis) {
  return tensor.toTensor().dim() == 0 ? 1 : tensor.toTensor().size(axis);
}

// Of `x[...]`, whose masks each take as many axes as they have.
std::vector<Domain> subscripts(const at::Tensor& indexed, c10::ArrayRef<c10::IValue> indices) {
  std::vector<Domain> domains;
  int64_t axis = 0;
  for (size_t item = 0; item < indices.size() && axis < indexed.dim(); ++item) {
    const at::Tensor index = indices[item].isTensor() ? indices[item].toTensor() : at::Tensor();
    const bool is_mask = index.defined() && index.itemsize() == 1;
    if (index.defined() && !is_mask) domains.emplace_back(indices_at(1, indexed.size(axis), true)).item = item;
    axis += is_mask ? index.dim() : 1;
  }
  return domains;
}

}  // namespace

at::Tensor Domain::is_outside(const at::Tensor& tensor) const {
  const at::Tensor outside = tensor.detach().clamp(low, high).ne(tensor.detach());
  return also ? outside.logical_and(tensor.ne(*also)) : outside;
}

at::Tensor Domain::moved_inside(const at::Tensor& tensor, const at::Tensor& outside) const {
  return tensor.masked_fill(outside, tensor.is_floating_point() ? 1 : 0);
}

std::string Domain::error_for(const std::string& op) const {
  return fmt::format("`{}` is given {} that is not from {:g} to {:g}", base_name(op),
                     low.isFloatingPoint() ? "a number" : "an index", low.toDouble(), high.toDouble());
}

std::vector<Domain> domains_of(const std::string& op, Arguments arguments) {
  static const std::set<std::string_view> along_an_axis = {"index_select", "index_add",   "index_copy",
                                                           "index_reduce", "index_fill",  "gather",
                                                           "scatter",      "scatter_add", "scatter_reduce"};
  if (!op.starts_with("aten::")) return {};
  std::string_view name = base_name(op);
  if (name.ends_with('_')) name.remove_suffix(1);

  if (name == "binary_cross_entropy")
    return {{.place = 0, .low = 0.0, .high = 1.0}, {.place = 1, .low = 0.0, .high = 1.0}};
  if (op == "aten::bernoulli") return {{.low = 0.0, .high = 1.0}};
  if (name == "multinomial") return {{.low = 0.0, .high = std::numeric_limits<double>::infinity()}};
  if (name == "embedding" || name == "embedding_bag") return {indices_at(1, length_of(arguments[0], 0))};
  if (name == "one_hot" && arguments[1].toInt() > 0) return {indices_at(0, arguments[1].toInt())};
  if (name == "take" || name == "put") return {indices_at(1, arguments[0].toTensor().numel(), true)};
  if (name == "take_along_dim" && arguments[2].isInt()) {
    return {indices_at(1, length_of(arguments[0], arguments[2].toInt()), true)};
  }
  if (along_an_axis.contains(name) && arguments[1].isInt()) {
    return {indices_at(2, length_of(arguments[0], arguments[1].toInt()), name == "index_fill")};
  }
  if (name == "index" || name == "index_put") return subscripts(arguments[0].toTensor(), arguments[1].toListRef());
  const bool is_class_loss = name == "cross_entropy_loss" || name == "nll_loss" || name == "nll_loss_nd";
  if (is_class_loss && !arguments[1].toTensor().is_floating_point()) {
    Domain labels = indices_at(1, length_of(arguments[0], arguments[0].toTensor().dim() > 1 ? 1 : 0));
    labels.also = arguments[4].toInt();
    return {labels};
  }
  return {};
}

void check_domains(const std::string& op, Arguments arguments) {
  // Inside `torch.vmap`, no value can be read.
  if (c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode)) return;
  for (const Domain& domain : domains_of(op, arguments)) {
    const c10::IValue& argument = arguments[domain.place];
    const at::Tensor tensor = (domain.item ? argument.toListRef()[*domain.item] : argument).toTensor();
    TORCH_CHECK(!domain.is_outside(tensor).any().item<bool>(), domain.error_for(op));
  }
}

}  // namespace hfta::fused
