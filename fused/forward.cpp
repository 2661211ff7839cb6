#include "fused/forward.h"

#include <ATen/functorch/DynamicLayer.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <numeric>

#include "fused/capture/hook.h"
#include "fused/capture/record.h"
#include "fused/capture/tracker.h"
#include "fused/core/tensors.h"
#include "fused/exec/program.h"
#include "fused/plan/self_check.h"
#include "fused/registry.h"

namespace hfta::fused {

// A pack's kernels keep one pass in their memory, and have only a first derivative. All else that autograd may ask for
// comes from running the pass again on `plain`.
struct FusedForward::Programs {
  struct Pack {
    Slots slots;
    std::unique_ptr<Program> program;
    Tensors leaves, outputs;  // Of the latest pass.
  };

  c10::Device device = c10::kCPU;
  size_t inputs = 0;
  bool draws = false;
  double tolerance = 1e-3;  // Of the check. It allows for TF32, which a caller may have left on, or for 8 roundings.
  const Backend* backend = nullptr;
  std::unique_ptr<Context> context;
  std::unique_ptr<Program> plain;
  std::vector<Pack> packs;
  std::recursive_mutex mutex;
  int64_t latest = 0;  // Counts passes through the packs, forward and backward.

  // `tensors` are the inputs and then the weights.
  Tensors call(Program& program, const Tensors& tensors, at::IntArrayRef seeds) const {
    PassKeys keys{.seeds = at::tensor(seeds).to(device)};
    keys.steps = keys.seeds.new_zeros(keys.seeds.sizes());
    for (const int64_t seed : seeds) keys.on_host.push_back(pass_key(seed, 0, 0));
    const auto weights = tensors.begin() + static_cast<ptrdiff_t>(inputs);
    Tensors outputs = program.call({tensors.begin(), weights}, {weights, tensors.end()}, keys);
    outputs.erase(outputs.begin());  // The stand-in loss.
    return outputs;
  }

  Tensors call_plain(const Tensors& tensors, at::IntArrayRef seeds) const {
    const auto release = c10::make_scope_exit([&] { plain->release(); });
    Tensors outputs = call(*plain, tensors, seeds);
    for (at::Tensor& output : outputs) output = output.contiguous();
    return outputs;
  }
};

namespace {

using torch::autograd::AutogradContext;

// A recording starts with a loss. This one has a gradient wherever an output has.
StepFunction with_stand_in_loss(const StepFunction& function, c10::Device device) {
  return [&function, device](const Batch& inputs) {
    std::vector<at::Tensor> outputs = function(inputs);
    at::Tensor loss = at::zeros({}, device);
    for (const at::Tensor& output : outputs) {
      if (output.requires_grad()) loss = loss.add(output.sum());
    }
    outputs.insert(outputs.begin(), loss);
    return outputs;
  };
}

// One for each of `tensors`, which is undefined if it gets none.
Tensors gradients_of(const Tensors& outputs, const Tensors& of_outputs, const Tensors& tensors,
                     bool is_differentiable) {
  Tensors from, given, wanted, result(tensors.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad() || !of_outputs[i].defined()) continue;
    from.push_back(outputs[i]);
    given.push_back(of_outputs[i]);
  }
  if (from.empty()) return result;
  std::ranges::copy_if(tensors, std::back_inserter(wanted), &at::Tensor::requires_grad);
  const Tensors found =
      torch::autograd::grad(from, wanted, given, is_differentiable, is_differentiable, /*allow_unused=*/true);
  for (size_t i = 0, next = 0; i < tensors.size(); ++i)
    result[i] = tensors[i].requires_grad() ? found[next++] : at::Tensor();
  return result;
}

// Whether a transform of torch.func, or forward-mode differentiation, needs to see every call.
bool is_transformed(const Tensors& tensors) {
  return at::functorch::maybeCurrentDynamicLayer().has_value() ||
         std::ranges::any_of(tensors, [](const at::Tensor& one) {
           return one.defined() && (!one.has_storage() || one._fw_grad(0).defined());
         });
}

struct PackedPass : torch::autograd::Function<PackedPass> {
  struct Saved : torch::CustomClassHolder {
    std::shared_ptr<FusedForward::Programs> programs;
    std::vector<int64_t> seeds;
    int64_t number = 0;
  };

  static Tensors forward(AutogradContext* context, at::TensorList tensors, const c10::intrusive_ptr<Saved>& saved,
                         bool needs_gradient) {
    FusedForward::Programs& programs = *saved->programs;
    saved->number = ++programs.latest;
    Tensors kept = tensors.vec();  // The caller may write to those that need no gradient, and buffers change below.
    for (at::Tensor& one : kept) one = one.requires_grad() || !needs_gradient ? one : one.clone();
    context->save_for_backward(kept);
    context->saved_data["pass"] = c10::IValue::make_capsule(saved);
    context->set_materialize_grads(false);

    for (auto& [slots, program, leaves, outputs] : programs.packs) {
      leaves.clear();
      for (size_t i = 0; i < tensors.size(); ++i) {
        const at::Tensor own = i < programs.inputs ? kept[i] : tensors[i].narrow(0, slots.first, slots.count);
        leaves.push_back(tensors[i].requires_grad() ? own.detach().set_requires_grad(needs_gradient) : own);
      }
      const c10::AutoGradMode mode(needs_gradient);
      outputs = programs.call(*program, leaves, at::IntArrayRef(saved->seeds).slice(slots.first, slots.count));
    }
    Tensors results, constant;
    for (size_t i = 0; i < programs.packs[0].outputs.size(); ++i) {
      results.push_back(joined(programs, [&](size_t pack) { return programs.packs[pack].outputs[i]; }));
      if (!programs.packs[0].outputs[i].requires_grad()) constant.push_back(results.back());
    }
    context->mark_non_differentiable(constant);
    return results;
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): LibTorch's signature
  static Tensors backward(AutogradContext* context, Tensors of_outputs) {
    const auto& saved = static_cast<const Saved&>(*context->saved_data["pass"].toCapsule());
    FusedForward::Programs& programs = *saved.programs;
    const std::scoped_lock lock(programs.mutex);
    Tensors tensors = context->get_saved_variables();
    const bool is_differentiable = c10::GradMode::is_enabled();
    Tensors gradients;
    // A kernel would give a gradient of zero to a weight that only an unused output reaches, where there must be none.
    const auto is_used = [](const at::Tensor& output, const at::Tensor& given) {
      return given.defined() || !output.requires_grad();
    };
    if (saved.number == programs.latest && !is_differentiable && !is_transformed(of_outputs) &&
        std::ranges::equal(programs.packs[0].outputs, of_outputs, is_used)) {
      ++programs.latest;
      gradients = through_packs(programs, of_outputs);
    } else {
      const c10::AutoGradMode mode(true);
      // Aliases, so that autograd stops here even if one input was made from another.
      for (at::Tensor& one : tensors) one = one.requires_grad() ? one.alias() : one.clone();
      gradients = gradients_of(programs.call_plain(tensors, saved.seeds), of_outputs, tensors, is_differentiable);
    }
    gradients.resize(gradients.size() + 2);  // For the other arguments.
    return gradients;
  }

  static Tensors through_packs(FusedForward::Programs& programs, const Tensors& of_outputs) {
    std::vector<Tensors> by_pack;
    for (const auto& [slots, program, leaves, outputs] : programs.packs) {
      Tensors own = of_outputs;
      for (at::Tensor& one : own) one = one.defined() ? one.narrow(0, slots.first, slots.count) : one;
      by_pack.push_back(gradients_of(outputs, own, leaves, /*is_differentiable=*/false));
    }
    Tensors gradients(by_pack[0].size());
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (by_pack[0][i].defined()) gradients[i] = joined(programs, [&](size_t pack) { return by_pack[pack][i]; });
    }
    return gradients;
  }

  // The packs' parts, as one contiguous tensor with memory of its own.
  static at::Tensor joined(const FusedForward::Programs& programs,
                           const std::function<at::Tensor(size_t pack)>& part_of) {
    const Slots last = programs.packs.back().slots;
    const at::Tensor like = part_of(0);
    at::Tensor all = like.new_empty(with_trials(last.first + last.count, like.sizes().slice(1)));
    for (size_t pack = 0; pack < programs.packs.size(); ++pack) {
      all.narrow(0, programs.packs[pack].slots.first, programs.packs[pack].slots.count).copy_(part_of(pack));
    }
    return all;
  }
};

}  // namespace

FusedForward::FusedForward(std::span<const Member> members, const Batch& inputs, c10::Device device, bool may_pack)
    : programs_(std::make_shared<Programs>()) {
  Tensors stacks;
  for (size_t weight = 0; weight < members[0].weights.size(); ++weight) {
    Tensors each;
    for (const Member& member : members) each.push_back(member.weights[weight].tensor.detach());
    stacks.push_back(at::stack(each).set_requires_grad(members[0].weights[weight].tensor.requires_grad()));
  }
  std::deque<Recording> recordings;
  std::vector<const Literals*> literals;
  for (const Member& member : members) {
    literals.push_back(
        &recordings.emplace_back(record(with_stand_in_loss(member.run, device), inputs, member.weights)).literals);
    if (const std::optional<Unfusable>& read = recordings.back().host_read) throw Unfusable(*read);
    if (recordings.back().uses_autograd) throw Unfusable("has a custom autograd function, or takes gradients");
    if (recordings.back().graph.text() == recordings.front().graph.text()) continue;
    throw Unfusable(c10::str("at index ", recordings.size() - 1, " makes other calls than the first"));
  }

  const Graph& graph = recordings.front().graph;
  const Backends backends = backends_for(device, kAutoKernels);
  Segment whole = whole_segment(graph, literals);
  const int64_t count = std::ssize(members), size = backends.front()->pack_size(count);
  const auto time_on = [&](const Backend* one) {
    return one->estimate_time(*whole.graph, count, /*copies_weights=*/true);
  };
  const bool has_fixed_inputs =
      std::ranges::none_of(graph.batch, [&](ValueId id) { return graph.values[id].needs_gradient; });
  const bool packs = may_pack && size > 0 && has_fixed_inputs && time_on(backends.front()) < time_on(backends.back());
  Programs& made = *programs_;
  made.device = device;
  made.inputs = inputs.size();
  made.draws = std::ranges::any_of(graph.nodes, [](const Node& node) { return node.random_site >= 0; });
  for (const Value& value : graph.values) {
    if (value.dtype == at::kHalf || value.dtype == at::kBFloat16)
      made.tolerance = std::max(made.tolerance, value.dtype == at::kHalf ? 0x1p-7 : 0x1p-4);
  }
  made.backend = packs ? backends.front() : backends.back();
  made.context = made.backend->make_context(device, count);
  made.plain =
      std::make_unique<Program>(std::move(whole), *made.backend, *made.context, device, /*uses_kernels=*/false);
  for (int64_t first = 0; packs && first < count; first += size) {
    const Slots slots{first, std::min(size, count - first)};
    Segment part = whole_segment(graph, std::span(literals).subspan(slots.first, slots.count));
    made.packs.push_back({slots, std::make_unique<Program>(std::move(part), *made.backend, *made.context, device,
                                                           /*uses_kernels=*/true)});
  }
  check(members, inputs, stacks);
}

// Whole numbers are left out, since rounding may tip an argmax.
void FusedForward::check(std::span<const Member> members, const Batch& inputs,
                         std::span<const at::Tensor> weights) const {
  std::vector<int64_t> seeds(members.size());
  std::iota(seeds.begin(), seeds.end(), 0);
  for (const int64_t index : seeds) {
    const c10::NoGradGuard no_grad;
    for (size_t i = 0; i < weights.size(); ++i) members[index].weights[i].tensor.copy_(weights[i][index]);
  }
  const Tensors fused = run(inputs, weights, seeds);
  for (const int64_t index : seeds) {
    Batch own;
    for (const at::Tensor& input : inputs) own.push_back(input.clone());
    const Tensors outputs = [&] {
      const Hook hook(pass_key(index, 0, 0), programs_->device);
      return members[index].run(own);
    }();
    Outcome got, wanted{.weights = members[index].weights};
    bool is_alike = outputs.size() == fused.size();
    for (size_t i = 0; is_alike && i < outputs.size(); ++i) {
      is_alike = fused[i].device() == outputs[i].device();
      if (!outputs[i].is_floating_point()) continue;
      got.outputs.push_back(fused[i][index]);
      wanted.outputs.push_back(outputs[i]);
    }
    for (const at::Tensor& stack : weights) got.weights.push_back({"", stack[index]});
    if (!is_alike || !first_difference(got, wanted, programs_->tolerance).empty()) {
      throw Unfusable("differs from its recording, so it may keep state outside its tensors");
    }
  }
}

bool FusedForward::draws() const { return programs_->draws; }

const std::string& FusedForward::backend() const { return programs_->backend->name(); }

Tensors FusedForward::run(const Batch& inputs, std::span<const at::Tensor> weights,
                          const std::vector<int64_t>& seeds) const {
  Tensors tensors = inputs;
  tensors.insert(tensors.end(), weights.begin(), weights.end());
  const std::scoped_lock lock(programs_->mutex);
  if (programs_->packs.empty() || is_transformed(tensors)) return programs_->call_plain(tensors, seeds);
  const auto saved = c10::make_intrusive<PackedPass::Saved>();
  saved->programs = programs_;
  saved->seeds = seeds;
  return PackedPass::apply(at::TensorList(tensors), saved, c10::GradMode::is_enabled());
}

}  // namespace hfta::fused
