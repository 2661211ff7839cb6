#include "fused/forward.h"

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "fused/capture/record.h"
#include "fused/capture/tracker.h"
#include "fused/exec/program.h"

namespace hfta::fused {
namespace {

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

}  // namespace

FusedForward::FusedForward(std::span<const Member> members, const Batch& inputs, c10::Device device) : device_(device) {
  std::vector<Recording> recordings;
  for (const Member& member : members) {
    recordings.push_back(record(with_stand_in_loss(member.run, device), inputs, member.weights));
    if (recordings.back().graph.text() == recordings.front().graph.text()) continue;
    throw Unfusable(c10::str("at index ", recordings.size() - 1, " makes other calls than the first"));
  }
  std::vector<const Literals*> literals;
  for (const Recording& recording : recordings) literals.push_back(&recording.literals);
  graph_ = std::make_unique<FusedGraph>(recordings.front().graph, literals);
  constants_ = graph_->new_frame(device);
  choices_ = choose_rules(*graph_, Backend::kAten, device);
}

bool FusedForward::draws() const {
  return std::ranges::any_of(graph_->nodes, [](const Node& node) { return node.random_site >= 0; });
}

std::vector<at::Tensor> FusedForward::run(const Batch& inputs, std::span<const at::Tensor> weights,
                                          const std::vector<int64_t>& seeds) const {
  PassKeys keys{.seeds = at::tensor(seeds).to(device_)};
  keys.steps = keys.seeds.new_zeros(keys.seeds.sizes());
  for (const int64_t seed : seeds) keys.on_host.push_back(pass_key(seed, 0, 0));

  Frame frame = constants_;
  frame.keys = &keys;
  for (size_t i = 0; i < inputs.size(); ++i) frame.values[graph_->batch.at(i)] = inputs[i];
  for (size_t i = 0; i < weights.size(); ++i) frame.values[graph_->weights.at(i)] = weights[i];
  for (const BufferUpdate& update : graph_->updates) {  // The backward pass comes later, and may need the old value.
    frame.values[graph_->weights[update.weight]] = weights[update.weight].clone();
  }
  for (const Choice& choice : choices_) run_node(*graph_, choice, /*trains=*/true, frame);

  std::vector<at::Tensor> outputs;
  for (const ValueId id : std::span(graph_->outputs).subspan(1)) {
    outputs.push_back(graph_->for_each_trial(frame, id).contiguous());
  }
  const c10::NoGradGuard no_grad;
  for (const BufferUpdate& update : graph_->updates) weights[update.weight].copy_(frame.values[update.value]);
  return outputs;
}

}  // namespace hfta::fused
