#include <ATen/ops/ones_like.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"
#include "fused/backend/schedule.h"
#include "fused/capture/node_calls.h"

namespace hfta::fused {
namespace {

using Tensors = std::vector<at::Tensor>;

const std::vector<ValueId>& list_at(const Node& node, size_t position) {
  return std::get<ListArgument>(node.arguments[position]).ids;
}

Tensors tensors_at(const FusedGraph& graph, const Node& node, size_t position, const Frame& frame) {
  Tensors tensors;
  for (const ValueId id : list_at(node, position))
    tensors.push_back(id == kNoValue ? at::Tensor() : graph.for_each_trial(frame, id));
  return tensors;
}

// No trial's outputs depend on another's inputs, so one call gives each its own gradients.
void take_gradients(const FusedGraph& graph, const Node& node, Frame& frame) {
  using enum op::Gradients::Position;
  const Tensors outputs = tensors_at(graph, node, kOutputs, frame);
  Tensors given = tensors_at(graph, node, kGiven, frame);
  for (size_t i = 0; i < given.size(); ++i) given[i] = given[i].defined() ? given[i] : at::ones_like(outputs[i]);
  keep_results(frame, node,
               torch::autograd::grad(outputs, tensors_at(graph, node, kInputs, frame), given, /*retain_graph=*/true,
                                     node.is(kIsDifferentiable, 1), /*allow_unused=*/true));
}

// The recorded backward pass of an op::CustomBackward, for all trials. Its batch is the gradients and then the saved.
class RecordedBackward {
 public:
  RecordedBackward(const FusedGraph& outer, const Node& node, const Backend& backend, c10::Device device)
      : graph_(fused(outer, node)), choices_(schedule(graph_, backend, device, /*uses_kernels=*/false)) {}

  [[nodiscard]] Tensors run(const Tensors& inputs, const PassKeys& keys) const {
    Frame frame{Tensors(graph_.values.size()), &keys};
    for (size_t i = 0; i < inputs.size(); ++i) frame.values[graph_.batch[i]] = inputs[i];
    for (const Choice& choice : choices_) run_node(graph_, *choice.node, choice.kernel, frame);
    Tensors gradients;
    for (const ValueId id : graph_.outputs) gradients.push_back(graph_.for_each_trial(frame, id));
    return gradients;
  }

 private:
  static FusedGraph fused(const FusedGraph& outer, const Node& node) {
    using enum op::CustomBackward::Position;
    Graph graph = *node.as<op::CustomBackward>()->backward;
    const size_t gradients = node.results.size();
    for (size_t i = 0; i < graph.batch.size(); ++i) {
      if (i < gradients || outer.is_per_trial(list_at(node, kSaved)[i - gradients]))
        graph.weights.push_back(graph.batch[i]);
    }
    std::vector<Literals> literals(outer.width());
    std::vector<const Literals*> trials;
    for (Literals& own : literals) {
      for (const Argument& number : std::span(node.arguments).subspan(kNumbers))
        own.numbers.push_back(outer.numbers(number)[trials.size()]);
      trials.push_back(&own);
    }
    return {graph, trials};
  }

  FusedGraph graph_;
  std::vector<Choice> choices_;
};

struct WithBackward : torch::autograd::Function<WithBackward> {
  struct Pass : torch::CustomClassHolder {
    std::shared_ptr<const RecordedBackward> backward;
    Tensors outputs, saved;
    const PassKeys* keys = nullptr;
  };

  static Tensors forward(torch::autograd::AutogradContext* context, at::TensorList /*inputs*/,
                         const c10::intrusive_ptr<Pass>& pass) {
    context->saved_data["pass"] = c10::IValue::make_capsule(pass);
    Tensors results;
    for (const at::Tensor& output : std::exchange(pass->outputs, {})) results.push_back(output.variable_data());
    return results;
  }

  static Tensors backward(torch::autograd::AutogradContext* context, Tensors gradients) {
    const auto& pass = static_cast<const Pass&>(*context->saved_data["pass"].toCapsule());
    gradients.insert(gradients.end(), pass.saved.begin(), pass.saved.end());
    Tensors results = pass.backward->run(gradients, *pass.keys);
    results.emplace_back();  // For the argument `pass`.
    return results;
  }
};

}  // namespace

Kernel autograd_kernel(const FusedGraph& graph, const Node& node, const Backend& backend, c10::Device device) {
  if (node.as<op::Leaf>()) {
    return [&graph, &node](Frame& frame) {
      frame.values[node.results[0]] = graph.for_each_trial(frame, node.tensor(0))
                                          .detach()
                                          .clone(at::MemoryFormat::Contiguous)
                                          .set_requires_grad(true);
    };
  }
  if (node.as<op::Gradients>()) return [&graph, &node](Frame& frame) { take_gradients(graph, node, frame); };
  if (!node.as<op::CustomBackward>()) return {};
  return
      [&graph, &node, backward = std::make_shared<const RecordedBackward>(graph, node, backend, device)](Frame& frame) {
        using enum op::CustomBackward::Position;
        const auto pass = c10::make_intrusive<WithBackward::Pass>();
        pass->backward = backward;
        pass->keys = frame.keys;
        pass->outputs = tensors_at(graph, node, kOutputs, frame);
        for (const ValueId id : list_at(node, kSaved)) pass->saved.push_back(frame.values[id].detach());
        const Tensors inputs = tensors_at(graph, node, kInputs, frame);
        keep_results(frame, node, WithBackward::apply(at::TensorList(inputs), pass));
      };
}

}  // namespace hfta::fused
