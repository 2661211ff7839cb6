#include "fused/capture/record.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/ones.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "fused/capture/conditions.h"
#include "fused/capture/gradients.h"
#include "fused/capture/hook.h"
#include "fused/capture/tracker.h"
#include "fused/core/errors.h"
#include "fused/graph/passes.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

// Its result has the shape of its argument, and nothing of its numbers.
bool takes_only_shape(const Call& call) {
  static const std::set<std::string_view> names = {"empty_like", "zeros_like", "ones_like", "full_like",
                                                   "new_empty",  "new_zeros",  "new_ones",  "new_full"};
  return names.contains(base_name(call.op.schema().name()));
}

bool never_fails_on_values(const Call& call, const Tensors& inputs) {
  const auto is_real = [](const at::Tensor& input) { return !input.defined() || input.is_floating_point(); };
  return call.op.hasTag(at::Tag::pointwise) && std::ranges::all_of(inputs, is_real);
}

StackReader stack_reader;

class Recorder {
 public:
  // If it `tracks_leaves`, a tensor that the code makes require a gradient gets an op::Leaf.
  Recorder(const Batch& batch, std::span<const NamedTensor> weights, std::span<const at::Tensor> shared,
           c10::Device device, bool tracks_leaves)
      : device_(device),
        tracks_leaves_(tracks_leaves),
        tracker_(recording_.graph, recording_.literals, batch, weights, shared),
        conditions_(recording_.graph, tracker_, stack_reader.place),
        functions_(recording_.graph, tracker_) {}

  void refuse(Unfusable refusal) {
    if (refusal_) return;
    refusal.place = stack_reader.place();
    refusal_ = std::move(refusal);
  }
  void refuse(const std::string& reason) { refuse(Unfusable(reason)); }

  // Whether the code takes gradients, and so must be recorded again by one that tracks leaves.
  [[nodiscard]] bool needs_leaves() const { return needs_leaves_; }

  void note_host_read(const at::Tensor& tensor, const std::string& how) {
    if (!tensor.has_storage() || !tracker_.is_constant(tensor)) refuse(reads_on_host("`" + how + "`"));
  }

  // A refusal is kept until the end. Thrown through the model, it could be caught there.
  std::vector<c10::IValue> observe(const Call& call) {
    std::optional<std::vector<c10::IValue>> results;
    if (!is_paused_) attempt([&] { add(call, results); });
    return results ? *std::move(results) : call.run();
  }

  Tensors add_gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& given, bool is_differentiable,
                        const std::function<Tensors()>& compute) {
    Tensors results;
    {
      is_paused_ = true;
      const auto resume = c10::make_scope_exit([&] { is_paused_ = false; });
      const c10::AutoGradMode mode(is_differentiable);
      // Copies, since the engine may give one tensor twice.
      for (const at::Tensor& one : compute()) results.push_back(one.defined() ? one.clone() : one);
    }
    needs_leaves_ = !tracks_leaves_;
    const Hook::Unseen unseen;
    attempt([&] {
      Node node{.name = "hfta::gradients", .op = op::Gradients()};
      for (const Tensors* list : {&outputs, &inputs, &given}) {
        std::ranges::for_each(*list, std::bind_front(&Recorder::notice, this));
        node.arguments.push_back(argument_of(*list));
      }
      node.arguments.emplace_back(c10::IValue(is_differentiable));
      for (const at::Tensor& result : results) {
        node.results.push_back(result.defined() ? tracker_.add_value(result) : kNoValue);
        if (result.defined()) tracker_.bind(result, node.results.back(), {});
      }
      recording_.graph.nodes.push_back(std::move(node));
    });
    return results;
  }

  // While calls are still seen.
  void end_pass(const Tensors& outputs) {
    attempt([&] {
      const Hook::Unseen unseen;
      for (const at::Tensor& output : outputs) {
        notice(output);
        recording_.graph.outputs.push_back(tracker_.read(output));
      }
    });
    is_in_custom_backward_ = true;
    attempt([&] { functions_.record_backward_passes(); });
  }

  void throw_any_refusal() const {
    if (refusal_) throw Unfusable(*refusal_);
  }

  Recording finish(const Tensors& outputs) && {
    throw_any_refusal();
    if (!unfinished_.empty()) throw Unfusable("catches an error of " + unfinished_[0] + ", and so branches on it");
    functions_.check(outputs[0]);
    if (functions_.has_any() && tracks_leaves_) throw Unfusable("takes gradients beside a custom autograd function");
    recording_.uses_autograd = functions_.has_any() || tracks_leaves_;
    conditions_.add_as_outputs();
    tracker_.finish();
    refuse_calls_made_for_errors();
    simplify(recording_.graph, recording_.literals);
    recording_.guards = conditions_.split_off(recording_.literals);
    recording_.host_read = conditions_.first();
    return std::move(recording_);
  }

 private:
  template <typename Work>
  void attempt(const Work& work) {
    try {
      if (!refusal_ && !needs_leaves_) work();
    } catch (const Unfusable& refusal) {
      refuse(refusal);
    }
  }

  // A graph drops a call whose results are not used, and with it the error that the code waits for.
  void refuse_calls_made_for_errors() const {
    if (caught_.empty()) return;
    Graph graph = recording_.graph;
    Literals literals = recording_.literals;
    remove_unused(graph, literals);
    for (const auto& [results, refusal] : caught_) {
      if (results.empty() || std::ranges::count(graph.nodes, results, &Node::results) == 0) throw Unfusable(refusal);
    }
  }

  // What autograd knows of a tensor may have changed in no call.
  void notice(const at::Tensor& tensor) {
    if (is_in_custom_backward_ || !tensor.defined() || !tensor.requires_grad()) return;
    functions_.notice(tensor);
    if (!tracks_leaves_ || !tensor.is_leaf() || !c10::GradMode::is_enabled()) return;
    const ValueId id = tracker_.read(tensor);
    Value value = recording_.graph.values[id];
    if (std::exchange(value.needs_gradient, true) && (tracker_.is_in_weight(tensor) || leaves_.contains(id))) return;
    tracker_.rebind(tensor, *leaves_.insert(tracker_.add_node("hfta::leaf", {TensorArgument{id}}, value)).first);
    recording_.graph.nodes.back().op = op::Leaf();
  }

  bool all_constant(const std::vector<at::Tensor>& tensors) const {
    return std::ranges::all_of(tensors, [&](const at::Tensor& tensor) { return tracker_.is_constant(tensor); });
  }

  void check(const Call& call, bool constant) const {
    if (is_in_backward_pass()) throw Unfusable("runs a backward pass inside its step");
    if (is_in_custom_backward_ &&
        (c10::GradMode::is_enabled() || (!constant && reads_to_host(call.op, call.arguments)))) {
      throw Unfusable(
          "has a custom autograd function whose backward pass takes gradients, or reads a value on the host");
    }
    if (std::ranges::any_of(call.arguments, &c10::IValue::isGenerator)) {
      throw Unfusable("draws from a generator of its own");
    }
    if (constant) return;
    const std::string& name = call.op.schema().name();
    const bool odd_metadata = changes_metadata(call.op) && (!functional_twin(call.op) || name == "aten::detach_");
    if (name.starts_with("aten::as_strided") || name == "aten::set_data" || odd_metadata) {
      throw Unfusable("works on a tensor's memory or flags (" + short_name(call) + ")");
    }
  }

  Argument argument_of(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) return TensorArgument{tracker_.read(value.toTensor())};
    if (value.isTensorList() || value.isOptionalTensorList()) {
      ListArgument list{.optional = !value.isTensorList()};
      for (const c10::IValue& one : value.toListRef()) {
        list.ids.push_back(one.isTensor() ? tracker_.read(one.toTensor()) : kNoValue);
      }
      return list;
    }
    if (value.isDevice()) return c10::IValue(device_);  // All of a graph's values are there, even after `.cpu()`.
    if (!value.isDouble()) return value;
    recording_.literals.numbers.push_back(value.toDouble());
    return NumberArgument{recording_.literals.numbers.size() - 1};
  }

  std::vector<Argument> arguments_of(const Call& call) {
    std::vector<Argument> arguments;
    for (const c10::IValue& argument : call.arguments) arguments.push_back(argument_of(argument));
    return arguments;
  }

  ValueId add_result(const at::Tensor& tensor) {
    if (!tensor.defined()) return kNoValue;
    const ValueId id = tracker_.add_value(tensor);
    recording_.graph.values[id].needs_gradient &= c10::GradMode::is_enabled();
    return id;
  }

  // What the target held before is of no account, and may never have been set.
  void add_copy(const at::Tensor& target, ValueId source) {
    Value value = recording_.graph.values[source];
    if (value.needs_gradient && !c10::GradMode::is_enabled()) {
      value.needs_gradient = false;
      source = tracker_.add_node("aten::detach", {TensorArgument{source}}, value);
    }
    if (std::exchange(value.dtype, target.scalar_type()) != target.scalar_type()) {
      value.needs_gradient &= target.is_floating_point();
      const c10::IValue no(false);
      source = tracker_.add_node("aten::to.dtype",
                                 {TensorArgument{source}, c10::IValue(value.dtype), no, no, c10::IValue()}, value);
    }
    if (value.count() != target.numel()) {
      value.sizes = target.sizes().vec();
      source = tracker_.add_node("aten::expand", {TensorArgument{source}, c10::IValue(value.sizes), c10::IValue(false)},
                                 value);
    }
    tracker_.after_write(target, tracker_.reshape(source, target.sizes()));
  }

  void note_if_caught(const Call& call, const std::vector<ValueId>& results) {
    if (!stack_reader.catches_errors()) return;
    caught_.emplace_back(
        results, Unfusable("calls " + short_name(call) + " only to see whether that fails", stack_reader.place()));
  }

  // Fills `results` once the call has run.
  void add(const Call& call, std::optional<std::vector<c10::IValue>>& results) {
    const std::vector<at::Tensor> inputs = tensors_in(call.arguments);
    std::ranges::for_each(inputs, std::bind_front(&Recorder::notice, this));
    const bool constant = call.random_site < 0 && (takes_only_shape(call) || all_constant(inputs));
    check(call, constant);
    for (const at::Tensor& input : inputs) recording_.may_depend_on_seed |= tracker_.is_from_outside(input);

    if (!constant && reads_to_host(call.op, call.arguments)) {
      results = call.run();
      return conditions_.add_read(call, arguments_of(call), results->front());
    }
    if (!constant) conditions_.add_shape(call);

    const bool reshapes = changes_metadata(call.op);
    std::vector<size_t> writes;
    if (reshapes) {
      tracker_.before_reshape(inputs[0]);
    } else {
      writes = written_arguments(call.op, call.arguments);
    }
    std::vector<at::Tensor> written;
    std::vector<int64_t> counts;
    for (const size_t place : writes) {
      if (!call.arguments[place].isTensor()) throw Unfusable("writes to a list of tensors (" + short_name(call) + ")");
      written.push_back(call.arguments[place].toTensor());
      counts.push_back(written.back().numel());
      if (is_in_custom_backward_ && tracker_.is_in_weight(written.back()))
        throw Unfusable("has a custom autograd function whose backward pass changes a buffer");
      tracker_.before_write(written.back(), constant);
    }

    Node node{.name = name_of(call.op), .grad_mode = c10::GradMode::is_enabled(), .random_site = call.random_site};
    if (!constant) {
      node.arguments = arguments_of(call);
      unfinished_.push_back(short_name(call));
    }
    results = call.run();
    if (!constant) unfinished_.pop_back();
    const std::vector<at::Tensor> returned = tensors_in(*results);
    const auto is_input = [&](const at::Tensor& tensor) {
      return std::ranges::any_of(inputs, [&](const at::Tensor& input) { return input.is_same(tensor); });
    };

    if (constant) {
      for (const at::Tensor& tensor : returned) {
        if (tensor.defined()) tracker_.bind(tensor, kNoValue, inputs);
        // Or trials would seem to differ in it.
        if (base_name(node.name).find("empty") != std::string_view::npos && written.empty()) tensor.zero_();
      }
      return;
    }
    if (!std::ranges::equal(written, counts, {}, &at::Tensor::numel))
      throw Unfusable("resizes a tensor (" + short_name(call) + ")");
    if (counts == std::vector<int64_t>{0}) return;
    if (node.name == "aten::copy_" && !tracker_.is_in_weight(written[0]) && !written[0].is_complex())
      return add_copy(written[0], node.tensor(1));
    // A question about metadata, or a call that gave its input back, such as dropout in evaluation.
    if (!reshapes && written.empty() && std::ranges::all_of(returned, is_input)) {
      if (results->empty()) note_if_caught(call, {});  // An assertion.
      return;
    }

    for (const at::Tensor& tensor : returned) node.results.push_back(add_result(tensor));
    const std::vector<ValueId> returned_values = node.results;
    std::vector<ValueId> written_values;
    if (const auto twin = functional_twin(call.op); twin && (reshapes || writes == std::vector<size_t>{0})) {
      node.name = *twin;
      written_values = node.results;
    } else {
      node.writes = writes;
      for (const at::Tensor& tensor : written) written_values.push_back(add_result(tensor));
      node.results.insert(node.results.end(), written_values.begin(), written_values.end());
    }
    if (!never_fails_on_values(call, inputs)) note_if_caught(call, node.results);
    recording_.graph.nodes.push_back(std::move(node));

    for (size_t i = 0; i < written.size(); ++i) tracker_.after_write(written[i], written_values[i]);
    for (size_t i = 0; i < returned.size(); ++i) {
      if (returned[i].defined() && (reshapes || !is_input(returned[i]))) {
        tracker_.bind(returned[i], returned_values[i], inputs);
      }
    }
  }

  c10::Device device_;
  bool tracks_leaves_;
  bool needs_leaves_ = false;
  bool is_paused_ = false;
  bool is_in_custom_backward_ = false;
  Recording recording_;
  Tracker tracker_;
  Conditions conditions_;
  CustomFunctions functions_;
  std::set<ValueId> leaves_;
  std::vector<std::string> unfinished_;                             // The calls that raised.
  std::vector<std::pair<std::vector<ValueId>, Unfusable>> caught_;  // Results of calls whose errors the code catches.
  std::optional<Unfusable> refusal_;
};

// A graph cannot depend on a mask's numbers, so a recording saves the time of drawing them.
at::Tensor keep_all(uint64_t /*key*/, double /*rate*/, at::IntArrayRef sizes, const at::TensorOptions& options) {
  return at::ones(sizes, options);
}

thread_local Recorder* recorder_at_work = nullptr;

}  // namespace

Recording record(const StepFunction& function, const Batch& batch, std::span<const NamedTensor> weights,
                 std::span<const at::Tensor> shared, uint64_t key) {
  const c10::Device device = weights.empty() ? batch.at(0).device() : weights[0].tensor.device();
  for (bool tracks_leaves = false;; tracks_leaves = true) {
    Batch own;  // The function may write to it, and the caller's tensors may share memory.
    for (const at::Tensor& tensor : batch) own.push_back(tensor.clone(at::MemoryFormat::Contiguous));
    Recorder recorder(own, weights, shared, device, tracks_leaves);
    Tensors outputs;
    {
      const auto done =
          c10::make_scope_exit([outer = std::exchange(recorder_at_work, &recorder)] { recorder_at_work = outer; });
      const Hook hook(key, device, std::bind_front(&Recorder::observe, &recorder), keep_all, Hook::Use::kRecord);
      try {
        recorder.end_pass(outputs = function(own));
      } catch (const std::exception& error) {  // It may follow from what was refused.
        rethrow_if_out_of_memory(error);
        recorder.throw_any_refusal();
        throw;
      }
    }
    if (!recorder.needs_leaves()) return std::move(recorder).finish(outputs);
  }
}

bool is_recording() { return recorder_at_work != nullptr; }

Tensors record_gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& given, bool is_differentiable,
                         const std::function<Tensors()>& compute) {
  return recorder_at_work ? recorder_at_work->add_gradients(outputs, inputs, given, is_differentiable, compute)
                          : compute();
}

void set_stack_reader(StackReader reader) { stack_reader = reader; }

void refuse_recording(const std::string& reason) {
  if (recorder_at_work) recorder_at_work->refuse(reason);
}

void note_host_read(const at::Tensor& tensor, const std::string& how) {
  if (recorder_at_work) recorder_at_work->note_host_read(tensor, how);
}

}  // namespace hfta::fused
