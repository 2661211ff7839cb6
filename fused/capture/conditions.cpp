#include "fused/capture/conditions.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <set>

namespace hfta::fused {
namespace {

// Whether the call reads a truth or a whole number. A real one would hardly be the same at the next step.
bool can_guard(const Call& call) {
  const std::string_view name = base_name(call.op.schema().name());
  if (name == "equal" || name == "allclose") {
    return call.arguments[0].toTensor().sizes() == call.arguments[1].toTensor().sizes();
  }
  return name == "is_nonzero" || ((name == "item" || name == "_local_scalar_dense") &&
                                  at::isIntegralType(call.arguments[0].toTensor().scalar_type(), /*includeBool=*/true));
}

// Whether its shape depends only on how many elements of its deciders are not zero.
bool counts_truths(const Call& call) {
  static const std::set<std::string_view> names = {"nonzero", "nonzero_numpy", "argwhere",
                                                   "where",   "masked_select", "index"};
  return names.contains(base_name(call.op.schema().name()));
}

}  // namespace

std::string short_name(const Call& call) { return c10::str("`", base_name(call.op.schema().name()), "`"); }

std::string reads_on_host(const std::string& how) {
  return "reads a tensor's value on the host (" + how + "), so its code may branch on it";
}

void Conditions::add_read(const Call& call, const std::vector<Argument>& arguments, const c10::IValue& seen) {
  const std::string reason = reads_on_host(short_name(call));
  if (!can_guard(call)) throw Unfusable(reason);
  const Value truths{call.arguments[0].toTensor().sizes().vec(), at::kBool};
  const std::string_view name = base_name(call.op.schema().name());
  ValueId read = std::get<TensorArgument>(arguments[0]).id;
  if (name == "is_nonzero") read = tracker_.add_node("aten::ne.Scalar", {arguments[0], c10::IValue(0)}, truths);
  if (arguments.size() > 1) {
    read = tracker_.add_node(name == "equal" ? "aten::eq.Tensor" : "aten::isclose", arguments, truths);
    read = tracker_.add_node("aten::all", {TensorArgument{read}}, {.dtype = at::kBool});
  }
  add(tracker_.reshape(read, {}), seen, reason, /*decides_shape=*/false);
}

void Conditions::add_shape(const Call& call) {
  for (const at::Tensor& mask : shape_deciders(call.op, call.arguments)) {
    if (tracker_.is_constant(mask)) continue;
    const std::string reason = "makes a tensor whose shape depends on the data (" + short_name(call) + ")";
    if (!counts_truths(call)) throw Unfusable(reason);
    add(tracker_.add_node("aten::count_nonzero", {TensorArgument{tracker_.read(mask)}, c10::IValue()},
                          {.dtype = at::kLong}),
        mask.count_nonzero().item(), reason, /*decides_shape=*/true);
  }
}

void Conditions::add(ValueId read, const c10::IValue& seen, const std::string& reason, bool decides_shape) {
  conditions_.push_back({tracker_.add_node("aten::eq.Scalar", {TensorArgument{read}, seen}, {.dtype = at::kBool}),
                         Unfusable(reason, find_place_()), decides_shape});
}

std::optional<Unfusable> Conditions::first() const {
  return conditions_.empty() ? std::nullopt : std::optional(conditions_[0].reason);
}

void Conditions::add_as_outputs() {
  for (const Condition& condition : conditions_) graph_.outputs.push_back(condition.holds);
}

Guards Conditions::split_off(Literals& literals) {
  const std::vector<bool> needs_pass = needs_whole_pass(graph_);
  for (const Condition& condition : conditions_) {
    if (condition.decides_shape && needs_pass[condition.holds]) throw Unfusable(condition.reason);
  }
  return split_off_guards(graph_, literals, conditions_.size());
}

}  // namespace hfta::fused
