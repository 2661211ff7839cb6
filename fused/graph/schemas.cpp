#include "fused/graph/schemas.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <set>

namespace hfta::fused {
namespace {

using Names = std::set<std::string_view>;

const c10::IValue* argument_named(const c10::OperatorHandle& op, Arguments arguments, const Names& names) {
  const auto& declared = op.schema().arguments();
  const auto found = std::ranges::find_if(declared, [&](const auto& one) { return names.contains(one.name()); });
  return found == declared.end() ? nullptr : &arguments[found - declared.begin()];
}

bool is_switched_off(const c10::OperatorHandle& op, Arguments arguments) {
  static const Names switches = {"train", "training", "use_input_stats"};
  const c10::IValue* on = argument_named(op, arguments, switches);
  return on && on->isBool() && !on->toBool();
}

}  // namespace

std::string name_of(const c10::OperatorHandle& op) {
  const c10::OperatorName& name = op.operator_name();
  return name.overload_name.empty() ? name.name : name.name + "." + name.overload_name;
}

c10::OperatorHandle operator_named(const std::string& name) {
  const size_t dot = name.find('.');
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.substr(0, dot).c_str(), overload.c_str());
}

std::string_view base_name(std::string_view name) {
  name.remove_prefix(name.find("::") + 2);
  return name.substr(0, name.find('.'));
}

std::vector<at::Tensor> tensors_in(Arguments values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (!value.isList()) continue;
    for (const c10::IValue& element : value.toListRef()) {
      if (element.isTensor()) tensors.push_back(element.toTensor());
    }
  }
  return tensors;
}

c10::Device device_of(Arguments arguments) {
  for (const c10::IValue& argument : arguments) {
    if (argument.isDevice()) return argument.toDevice();
  }
  for (const at::Tensor& tensor : tensors_in(arguments)) {
    if (tensor.defined() && !tensor.is_cpu()) return tensor.device();
  }
  return c10::kCPU;
}

bool draws(const c10::OperatorHandle& op, Arguments arguments) {
  if (!op.hasTag(at::Tag::nondeterministic_seeded) || is_switched_off(op, arguments)) return false;
  if (std::ranges::any_of(arguments, &c10::IValue::isGenerator)) return false;
  const c10::IValue* hidden_dropout = argument_named(op, arguments, {"dropout", "dropout_p"});  // LSTM, attention
  return !(hidden_dropout && hidden_dropout->isDouble() && hidden_dropout->toDouble() == 0);
}

std::vector<size_t> written_arguments(const c10::OperatorHandle& op, Arguments arguments) {
  // These update their running statistics with no mark in their schemas.
  static const Names norms = {"aten::batch_norm", "aten::native_batch_norm", "aten::_batch_norm_impl_index",
                              "aten::cudnn_batch_norm", "aten::instance_norm"};
  const bool keeps_statistics = norms.contains(op.schema().name()) && !is_switched_off(op, arguments);
  std::vector<size_t> places;
  for (size_t place = 0; place < arguments.size(); ++place) {
    const c10::Argument& declared = op.schema().arguments()[place];
    const bool marked = declared.alias_info() && declared.alias_info()->isWrite();
    const c10::IValue& given = arguments[place];
    const bool present = given.isList() || (given.isTensor() && given.toTensor().defined());
    if (present && (marked || (keeps_statistics && declared.name().starts_with("running_")))) places.push_back(place);
  }
  return places;
}

bool changes_metadata(const c10::OperatorHandle& op) {
  return op.hasTag(at::Tag::inplace_view) || op.schema().name() == "aten::requires_grad_";
}

std::optional<std::string> functional_twin(const c10::OperatorHandle& op) {
  std::string name = op.schema().name();
  if (!name.ends_with('_') || name.ends_with("__")) return std::nullopt;
  name.pop_back();
  if (name == "aten::dropout") return name;  // Its argument has another name.
  const auto twin = c10::Dispatcher::singleton().findSchema({name, op.schema().overload_name()});
  // Generated twins, and `copy`, have no derivatives. A random twin need not draw the same numbers.
  if (!twin || twin->hasTag(at::Tag::generated) || name == "aten::copy") return std::nullopt;
  if (op.hasTag(at::Tag::nondeterministic_seeded)) return std::nullopt;
  const auto same = [](const auto& a, const auto& b) { return a.name() == b.name() && *a.type() == *b.type(); };
  if (!std::ranges::equal(op.schema().arguments(), twin->schema().arguments(), same)) return std::nullopt;
  return name_of(*twin);
}

bool reads_to_host(const c10::OperatorHandle& op, Arguments arguments) {
  static const Names metadata = {"aten::size",         "aten::stride",       "aten::result_type",
                                 "aten::is_same_size", "aten::is_pinned",    "aten::is_floating_point",
                                 "aten::is_complex",   "aten::is_conj",      "aten::is_neg",
                                 "aten::is_signed",    "aten::is_inference", "aten::cudnn_is_acceptable",
                                 "aten::is_leaf",      "aten::retains_grad", "aten::_has_compatible_shallow_copy_type"};
  if (metadata.contains(op.schema().name())) return false;
  if (op.schema().name() == "aten::equal" && arguments[0].toTensor().is_same(arguments[1].toTensor())) return false;
  return std::ranges::any_of(op.schema().returns(), [](const c10::Argument& result) {
    return !result.type()->isSubtypeOf(*c10::OptionalType::ofTensor()) &&
           !result.type()->isSubtypeOf(*c10::ListType::ofTensors());
  });
}

std::vector<at::Tensor> shape_deciders(const c10::OperatorHandle& op, Arguments arguments) {
  // Composites of operators with the tag, which lack it themselves.
  static const Names untagged = {"aten::where", "aten::nonzero_numpy"};
  static const Names by_second = {"aten::masked_select", "aten::repeat_interleave.self_Tensor", "aten::narrow.Tensor",
                                  "aten::tensor_split.tensor_indices_or_sections", "aten::_pack_padded_sequence"};
  const std::string name = name_of(op);
  if (by_second.contains(name)) return tensors_in(arguments.subspan(1, 1));
  if (name == "aten::index.Tensor") {
    std::vector<at::Tensor> masks = tensors_in(arguments.subspan(1));
    std::erase_if(masks, [](const at::Tensor& index) {
      return !index.defined() || (index.scalar_type() != at::kBool && index.scalar_type() != at::kByte);
    });
    return masks;
  }
  if (name == "aten::one_hot" && arguments[1].toInt() >= 0) return {};
  if (op.hasTag(at::Tag::dynamic_output_shape) || untagged.contains(name)) return tensors_in(arguments);
  return {};
}

}  // namespace hfta::fused
