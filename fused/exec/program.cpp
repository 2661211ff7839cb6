#include "fused/exec/program.h"

#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

// Joins values along the trial axis. Those that lie row by row, as between convolutions, stay so.
at::Tensor join_trials(std::vector<at::Tensor> parts) {
  if (parts.size() == 1) return parts[0];
  const auto is_by_rows = [](const at::Tensor& x) { return x.dim() > 3 && x.stride(0) < x.stride(1); };
  if (std::ranges::none_of(parts, is_by_rows)) return at::cat(parts);
  for (at::Tensor& part : parts) part = part.transpose(0, 1);
  return at::cat(parts, 1).transpose(0, 1);
}

PassKeys keys_of_slots(const PassKeys& keys, int64_t first, int64_t count) {
  if (count == std::ssize(keys.on_host)) return keys;
  const auto start = keys.on_host.begin() + first;
  return {{start, start + count}, keys.seeds.narrow(0, first, count), keys.steps.narrow(0, first, count), keys.stream};
}

bool makes_loss(const FusedGraph& graph, Nodes nodes) {
  const ValueId loss = graph.outputs[0];
  return graph.values[loss].needs_gradient &&
         std::ranges::any_of(nodes, [&](const Node* node) { return node->results[0] == loss; });
}

}  // namespace

Program::Program(std::vector<Segment> segments, const Backend& backend, Context& context, Store& store, int64_t phase)
    : context_(context), device_(store.device()), store_(&store), phase_(phase) {
  if (phase != kEvaluation) loss_scales_ = store.counters().loss_scales[phase];
  for (Segment& segment : segments) stages_.push_back({std::move(segment)});
  for (Stage& stage : stages_) {
    const std::vector<Choice> choices = schedule(*stage.graph, backend, device_);
    takes_gradients_ |= stage.graph->takes_gradients();
    stage.frame = stage.graph->new_frame(device_);
    compile(stage, choices, bind_weights(stage));
  }
}

Program::Program(Segment whole, const Backend& backend, Context& context, c10::Device device, bool uses_kernels)
    : context_(context), device_(device) {
  Stage& stage = stages_.emplace_back(Stage{std::move(whole)});
  stage.frame = stage.graph->new_frame(device);
  compile(stage, schedule(*stage.graph, backend, device, uses_kernels), {});
}

at::Tensor Program::part_of(Store::Plane plane, size_t weight, const Stage& stage) const {
  const at::Tensor& all = store_->view(plane, weight);
  return stage.graph->width() == store_->width() ? all : all.narrow(0, stage.first_slot, stage.graph->width());
}

Binding Program::bind_weights(Stage& stage) {
  Binding binding;
  if (stages_.size() == 1 && stage.section_widths.size() == 1) binding = {.store = store_, .loss_scales = loss_scales_};
  const std::vector<int> uses = stage.graph->uses();
  for (const auto& [id, weight] : stage.weights) {
    const int64_t phase = store_->infos()[weight].phase;
    stage.frame.values[id] = part_of(Store::kWeights, weight, stage).detach().set_requires_grad(phase >= 0);
    if (phase_ == kEvaluation || phase != phase_) continue;
    leaves_.push_back({weight,
                       {stage.first_slot, stage.graph->width()},
                       stage.frame.values[id],
                       part_of(Store::kGradients, weight, stage)});
    const auto uses_it_too = [&](const Stage& other) {
      return &other != &stage && other.first_slot < stage.end_slot() && stage.first_slot < other.end_slot() &&
             std::ranges::count(other.weights, weight, &Segment::Link::outer) > 0;
    };
    if (uses[id] == 1 && std::ranges::none_of(stages_, uses_it_too))
      binding.gradients[static_cast<ValueId>(id)] = leaves_.back().gradient;
  }
  return binding;
}

void Program::compile(Stage& stage, const std::vector<Choice>& choices, const Binding& binding) {
  const FusedGraph& graph = *stage.graph;
  bool may_be_whole_step = binding.store != nullptr && phase_ != kEvaluation;
  for (auto next = choices.begin(); next != choices.end();) {
    std::vector<const Node*> nodes;
    if (next->rule == Rule::kKernel) {
      for (; next != choices.end() && next->rule == Rule::kKernel; ++next) nodes.push_back(next->node);
      if (may_be_whole_step && next == choices.end() && makes_loss(graph, nodes)) {
        whole_step_ = context_.compile_step(graph, nodes, *store_, phase_);
      }
      if (!whole_step_) stage.kernels.push_back(context_.compile(graph, nodes, binding));
    } else {
      auto [node, rule, kernel] = *next++;
      nodes.push_back(node);
      if (store_ && !device_.is_cpu()) kernel = context_.domains.around(std::move(kernel), graph, *node, device_);
      stage.kernels.emplace_back([&graph, node, kernel](Frame& frame) { run_node(graph, *node, kernel, frame); });
      if (rule == Rule::kLoop && node->random_site >= 0 && phase_ != kEvaluation && why_not_replayable_.empty()) {
        why_not_replayable_ = c10::str("`", base_name(node->name), "` is seeded by the host at every step");
      }
    }
    may_be_whole_step &= std::ranges::none_of(nodes, [&](const Node* node) { return graph.needs_gradient(*node); });
  }
}

std::vector<at::Tensor> Program::run(const Batch& batch, const PassKeys& keys, Optimizer* optimizer) {
  const c10::AutoGradMode mode(phase_ != kEvaluation || takes_gradients_);
  const auto end_pass = c10::make_scope_exit([&] {
    context_.join();
    release();
  });
  forward(batch, keys);
  if (whole_step_) {
    Stage& whole = stages_[0];
    whole_step_(whole.frame, optimizer);
    for (const Leaf& leaf : leaves_) {
      const bool is_reached = whole.graph->values[whole.graph->weights[leaf.weight]].needs_gradient;
      for (int64_t slot = 0; slot < store_->width(); ++slot) store_->note_gradient(leaf.weight, slot, is_reached);
    }
  }
  std::vector<at::Tensor> results = outputs();
  if (phase_ != kEvaluation && !whole_step_) {
    store_gradients(results[0], loss_scales_, leaves_, phase_, {0, store_->width()}, *store_);
  }
  context_.join();

  const c10::NoGradGuard no_grad;
  for (at::Tensor& result : results) result = takes_gradients_ ? result.detach() : result;
  for (const Stage& stage : stages_) {
    for (const auto& [weight, id] : stage.graph->updates)
      part_of(Store::kWeights, weight, stage).copy_(stage.frame.values[id]);
  }
  return results;
}

std::vector<at::Tensor> Program::call(const Batch& batch, std::span<const at::Tensor> weights, const PassKeys& keys) {
  Stage& whole = stages_[0];
  for (const auto& [id, weight] : whole.weights) whole.frame.values[id] = weights[weight];
  for (const BufferUpdate& update :
       whole.graph->updates) {  // The backward pass comes later, and may need the old value.
    whole.frame.values[whole.graph->weights[update.weight]] = weights[update.weight].clone();
  }
  forward(batch, keys);
  {
    const c10::NoGradGuard no_grad;
    for (const auto& [weight, id] : whole.graph->updates) weights[weight].copy_(whole.frame.values[id]);
  }
  return outputs();
}

std::vector<at::Tensor> Program::updated_buffers() const {
  std::vector<at::Tensor> buffers;
  for (const Stage& stage : stages_) {
    for (const BufferUpdate& update : stage.graph->updates)
      buffers.push_back(store_->view(Store::kWeights, update.weight));
  }
  return buffers;
}

void Program::release() {
  for (Stage& stage : stages_) {
    std::vector<at::Tensor>& values = stage.frame.values;
    for (const Node& node : stage.graph->nodes) {
      for (const ValueId id : node.results) {
        if (id != kNoValue) values[id].reset();
      }
    }
    for (const Segment::Import& import : stage.imports) values[import.id].reset();
    for (const auto& [id, place] : stage.batch) values[id].reset();
    for (const auto& [id, weight] : stage.weights) {
      if (!store_) values[id].reset();
    }
    stage.by_section.clear();
  }
}

void Program::forward(const Batch& batch, const PassKeys& keys) {
  for (Stage& stage : stages_) {
    stage.keys = keys_of_slots(keys, stage.first_slot, stage.graph->width());
    stage.frame.keys = &stage.keys;
    for (const auto& [id, place] : stage.batch) stage.frame.values[id] = batch[place];
    for (const auto& [id, sources] : stage.imports) {
      const Stage& from = stages_[sources[0].segment];
      stage.frame.values[id] =
          stage.graph->is_per_trial(id) ? gather(sources) : from.frame.values[from.graph->outputs[sources[0].output]];
    }
    for (const Kernel& kernel : stage.kernels) kernel(stage.frame);
  }
}

at::Tensor Program::gather(std::span<const Segment::Source> sources) {
  std::vector<at::Tensor> parts;
  for (const Segment::Source& source : sources) {
    Stage& from = stages_[source.segment];
    if (source.sections == from.section_widths.size()) {
      parts.push_back(from.output(source.output));
      continue;
    }
    // One split for all takers has one call in its backward pass, where a slice each would have three.
    std::vector<at::Tensor>& split = from.by_section[source.output];
    if (split.empty()) split = from.output(source.output).split_with_sizes(from.section_widths);
    for (size_t i = 0; i < source.sections; ++i) parts.push_back(split[source.first_section + i]);
  }
  return join_trials(std::move(parts));
}

std::vector<at::Tensor> Program::outputs() const {
  std::map<size_t, std::map<int64_t, at::Tensor>> parts;  // By output, and then by first slot.
  for (const Stage& stage : stages_) {
    for (const auto& [inner, outer] : stage.results) parts[outer][stage.first_slot] = stage.output(inner);
  }
  std::vector<at::Tensor> results;
  for (const auto& [output, by_slot] : parts) {
    std::vector<at::Tensor> in_order;
    for (const auto& [slot, part] : by_slot) in_order.push_back(part.device() == device_ ? part : part.to(device_));
    results.push_back(join_trials(std::move(in_order)));
  }
  return results;
}

}  // namespace hfta::fused
