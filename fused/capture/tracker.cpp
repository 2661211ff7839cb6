#include "fused/capture/tracker.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <c10/core/GradMode.h>

#include <algorithm>

namespace hfta::fused {
namespace {

// One that is not constant is refused as it is made.
bool is_sparse(const at::Tensor& tensor) { return tensor.layout() != at::kStrided && !tensor.is_nested(); }

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  if (is_sparse(tensor)) throw Unfusable("uses a sparse tensor other than as the constant first factor of a product");
  if (!tensor.has_storage()) throw Unfusable("uses `vmap` or a nested tensor");
  return tensor.storage().unsafeGetStorageImpl();
}

// Whether the two hold the same elements in the same order.
bool is_reshape_of(const at::Tensor& view, const at::Tensor& base) {
  if (view.storage_offset() != base.storage_offset() || view.numel() != base.numel()) return false;
  if (view.scalar_type() != base.scalar_type()) return false;
  return (view.is_contiguous() && base.is_contiguous()) ||
         (view.sizes() == base.sizes() && view.strides() == base.strides());
}

// For each element of `view`, in order, its index in the flattened `base`.
at::Tensor places_in(const at::Tensor& base, const at::Tensor& view) {
  if (view.scalar_type() != base.scalar_type())
    throw Unfusable("writes to a tensor that it also views as another type");
  const auto length = static_cast<int64_t>(base.storage().nbytes()) / base.element_size();
  const at::Tensor addresses = at::arange(length, at::kLong);
  const auto addresses_of = [&](const at::Tensor& tensor) {
    return addresses.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset()).flatten();
  };
  const at::Tensor table = at::full({length}, -1, at::kLong);
  table.index_copy_(0, addresses_of(base), at::arange(base.numel(), at::kLong));
  const at::Tensor places = table.index_select(0, addresses_of(view));
  if (places.lt(0).any().item<bool>()) throw Unfusable("reaches outside a tensor through its storage");
  return places;
}

}  // namespace

Tracker::Tracker(Graph& graph, Literals& literals, const Batch& batch, std::span<const NamedTensor> weights,
                 std::span<const at::Tensor> shared)
    : graph_(graph), literals_(literals), weights_(weights) {
  for (const at::Tensor& tensor : shared) shared_.insert(storage_of(tensor));
  for (const at::Tensor& tensor : batch) {
    graph_.batch.push_back(add_value(tensor));
    bind(tensor, graph_.batch.back(), {});
  }
  for (const NamedTensor& weight : weights) {
    if (memory_of(weight.tensor)) throw Unfusable("keeps \"" + weight.name + "\" in the memory of another weight");
    graph_.weights.push_back(add_value(weight.tensor));
    bind(weight.tensor, graph_.weights.back(), {});
    memory_of(weight.tensor)->weight = &weight;
  }
}

Tracker::Memory* Tracker::memory_of(const at::Tensor& tensor) {
  const auto found = memories_.find(storage_of(tensor));
  return found == memories_.end() ? nullptr : &found->second;
}

bool Tracker::is_constant(const at::Tensor& tensor) const {
  if (!tensor.defined() || is_sparse(tensor)) return true;
  const auto found = memories_.find(storage_of(tensor));
  return found == memories_.end() || found->second.value == kNoValue;
}

bool Tracker::is_from_outside(const at::Tensor& tensor) const {
  if (tensor.defined() && is_sparse(tensor)) return true;
  return tensor.defined() && !tensor.unsafeGetTensorImpl()->is_wrapped_number() &&
         !memories_.contains(storage_of(tensor)) && !shared_.contains(storage_of(tensor));
}

ValueId Tracker::add_value(const at::Tensor& like) {
  return graph_.add_value({like.sizes().vec(), like.scalar_type(), like.requires_grad()});
}

ValueId Tracker::add_constant(const at::Tensor& tensor) {
  const at::Tensor alias = tensor.detach();
  literals_.constants.push_back(shared_.contains(storage_of(tensor)) ? alias
                                                                     : alias.cpu().clone(at::MemoryFormat::Contiguous));
  graph_.constants.push_back(add_value(literals_.constants.back()));
  return graph_.constants.back();
}

ValueId Tracker::add_node(std::string name, std::vector<Argument> arguments, Value result) {
  const ValueId id = graph_.add_value(std::move(result));
  graph_.nodes.push_back({.name = std::move(name), .arguments = std::move(arguments), .results = {id}});
  return id;
}

ValueId Tracker::reshape(ValueId id, at::IntArrayRef sizes) {
  Value result = graph_.values[id];
  if (result.sizes == sizes) return id;
  result.sizes = sizes.vec();
  return add_node("aten::reshape", {TensorArgument{id}, c10::IValue(sizes)}, result);
}

ValueId Tracker::read(const at::Tensor& tensor) {
  if (!tensor.defined()) return kNoValue;
  if (is_constant(tensor)) return add_constant(tensor);
  const Memory& memory = *memory_of(tensor);
  View& view = views_[tensor.unsafeGetTensorImpl()];
  if (view.value != kNoValue && view.version == memory.version) return view.value;

  // A view from before the last write, or from before the step: take it from the base again.
  ValueId id = memory.value;
  Value value = graph_.values[id];
  if (value.needs_gradient && !tensor.requires_grad()) {
    value.needs_gradient = false;
    id = add_node("aten::detach", {TensorArgument{id}}, value);
  }
  if (!is_reshape_of(tensor, memory.base)) {
    const ValueId flat = reshape(id, {value.count()});
    const ValueId places = add_constant(places_in(memory.base, tensor));
    value.sizes = {tensor.numel()};
    id = add_node("aten::index_select", {TensorArgument{flat}, c10::IValue(0), TensorArgument{places}}, value);
  }
  view = {tensor, reshape(id, tensor.sizes()), memory.version};
  return view.value;
}

void Tracker::bind(const at::Tensor& tensor, ValueId value, std::span<const at::Tensor> arguments) {
  if (value == kNoValue && is_sparse(tensor)) return;
  const auto* storage = storage_of(tensor);
  const auto shares = [&](const at::Tensor& other) {
    return other.defined() && !is_sparse(other) && storage_of(other) == storage;
  };
  if (std::ranges::none_of(arguments, shares)) memories_.try_emplace(storage, Memory{tensor, value});
  if (!is_constant(tensor)) views_[tensor.unsafeGetTensorImpl()] = {tensor, value, memory_of(tensor)->version};
}

void Tracker::rebind(const at::Tensor& tensor, ValueId value) {
  Memory& memory = memories_.try_emplace(storage_of(tensor), Memory{tensor}).first->second;
  if (memory.base.is_same(tensor)) memory.value = value;
  if (memory.value == kNoValue) memory.value = add_constant(memory.base);
  views_[tensor.unsafeGetTensorImpl()] = {tensor, value, memory.version};
}

std::vector<at::Tensor> Tracker::tensors() const {
  std::vector<at::Tensor> all;
  for (const auto& [address, view] : views_) all.push_back(view.tensor);
  return all;
}

bool Tracker::is_in_weight(const at::Tensor& tensor) { return memory_of(tensor) && memory_of(tensor)->weight; }

void Tracker::before_write(const at::Tensor& tensor, bool constant) {
  Memory* memory = memory_of(tensor);
  if (shared_.contains(storage_of(tensor))) throw Unfusable("changes a frozen parameter that all trials share");
  if (!memory) throw Unfusable("changes a tensor that is neither a parameter nor a registered buffer");
  if (constant) return;
  if (memory->value == kNoValue) memory->value = add_constant(memory->base);
  if (memory->weight && graph_.values[graph_.weights[memory->weight - weights_.data()]].needs_gradient) {
    throw Unfusable("changes its parameter \"" + memory->weight->name + "\" in the forward pass");
  }
  if (graph_.values[memory->value].needs_gradient && !(c10::GradMode::is_enabled() && tensor.requires_grad())) {
    throw Unfusable("changes a tensor in place where autograd does not see it");
  }
}

void Tracker::after_write(const at::Tensor& tensor, ValueId value) {
  Memory& memory = *memory_of(tensor);
  if (is_reshape_of(tensor, memory.base)) {
    memory.value = reshape(value, memory.base.sizes());
  } else {
    Value whole = graph_.values[memory.value];
    whole.sizes = {whole.count()};
    whole.needs_gradient = whole.needs_gradient || graph_.values[value].needs_gradient;
    const ValueId flat = reshape(memory.value, whole.sizes);
    const ValueId places = add_constant(places_in(memory.base, tensor));
    const ValueId part = reshape(value, {tensor.numel()});
    const ValueId written =
        add_node("aten::index_copy",
                 {TensorArgument{flat}, c10::IValue(0), TensorArgument{places}, TensorArgument{part}}, whole);
    memory.value = reshape(written, memory.base.sizes());
  }
  views_[tensor.unsafeGetTensorImpl()] = {tensor, value, ++memory.version};
}

void Tracker::before_reshape(const at::Tensor& tensor) {
  Memory* memory = memory_of(tensor);
  if (!memory || !memory->base.is_same(tensor)) return;
  if (memory->weight) throw Unfusable("reshapes \"" + memory->weight->name + "\" in place");
  memory->base = tensor.detach();  // This keeps the old shape.
}

void Tracker::finish() {
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Memory* memory = memory_of(weights_[index].tensor);
    if (!memory || memory->weight != &weights_[index]) {
      throw Unfusable("replaces \"" + weights_[index].name + "\" in the forward pass");
    }
    if (memory->version > 0) graph_.updates.push_back({index, memory->value});
  }
}

}  // namespace hfta::fused
