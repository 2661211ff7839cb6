#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <deque>

#include "fused/cuda/ops/pass.h"
#include "fused/exec/backward.h"
#include "fused/exec/program.h"
#include "fused/exec/segments.h"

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
  const auto start = keys.on_host.begin() + first;
  return {{start, start + count}, keys.seeds.narrow(0, first, count), keys.steps.narrow(0, first, count), keys.stream};
}

class PartialProgram : public Program {
 public:
  PartialProgram(Store& store, std::span<const std::shared_ptr<const Capture>> captures, size_t pass, Backend backend)
      : store_(store), first_pass_(captures[0]->structure->passes[pass]), trains_(first_pass_.phase != kEvaluation) {
    for (Segment& segment : cut_into_segments(captures, pass)) {
      Stage& stage = stages_.emplace_back(Stage{std::move(segment)});
      stage.choices = choose_rules(*stage.graph, backend, store.device());
      stage.frame = frame_for(store, *stage.graph);
    }
    for (Stage& stage : stages_) bind_weights(stage);
  }

  [[nodiscard]] std::string why_not_replayable() const override {
    for (const Stage& stage : stages_) {
      if (std::string why = why_host_is_needed(stage.choices); trains_ && !why.empty()) return why;
    }
    return {};
  }

  std::vector<at::Tensor> run(const Batch& batch, const PassKeys& keys, Optimizer* /*optimizer*/) override {
    const c10::AutoGradMode mode(trains_);
    check_batch(first_pass_.graph, batch, store_.device());
    const auto free_activations = c10::make_scope_exit([&] {
      for (Stage& stage : stages_) {
        free_results(*stage.graph, stage.frame);
        for (const Segment::Import& import : stage.imports) stage.frame.values[import.id].reset();
        stage.by_section.clear();
      }
    });
    std::deque<cuda::Pass> cuda_passes;
    std::vector<std::map<int64_t, at::Tensor>> results(first_pass_.graph.outputs.size());  // By their first slot.
    for (Stage& stage : stages_) {
      stage.keys = keys_of_slots(keys, stage.first_slot, stage.graph->width());
      stage.frame.keys = &stage.keys;
      stage.frame.cuda_pass = &cuda_passes.emplace_back(store_.device(), stage.homes, at::Tensor());
      for (const auto& [id, place] : stage.batch) stage.frame.values[id] = batch[place];
      for (const auto& [id, sources] : stage.imports) {
        stage.frame.values[id] = stage.graph->is_per_trial(id) ? gather(sources) : shared_value(sources[0]);
      }
      for (const Choice& choice : stage.choices) run_node(*stage.graph, choice, trains_, stage.frame);
      for (const auto& [inner, outer] : stage.results) results[outer][stage.first_slot] = stage.output(inner);
    }

    std::vector<at::Tensor> outputs;
    for (const auto& by_slot : results) {
      std::vector<at::Tensor> parts;
      for (const auto& [slot, part] : by_slot) parts.push_back(part.to(store_.device()));
      outputs.push_back(join_trials(std::move(parts)));
    }
    if (trains_) store_gradients(outputs[0], leaves_, first_pass_.phase, store_);

    for (cuda::Pass& pass : cuda_passes) pass.join();
    const c10::NoGradGuard no_grad;
    for (const Stage& stage : stages_) {
      for (const auto& [weight, id] : stage.graph->updates) {
        part_of(Store::kWeights, weight, stage).copy_(stage.frame.values[id]);
      }
    }
    return outputs;
  }

 private:
  struct Stage : Segment {
    std::vector<Choice> choices;
    Frame frame;
    PassKeys keys;
    cuda::Pass::Homes homes;
    std::map<size_t, std::vector<at::Tensor>> by_section;  // Outputs that were split in this pass.

    [[nodiscard]] at::Tensor output(size_t place) const { return graph->for_each_trial(frame, graph->outputs[place]); }
    [[nodiscard]] int64_t end_slot() const { return first_slot + graph->width(); }
  };

  [[nodiscard]] at::Tensor part_of(Store::Plane plane, size_t weight, const Stage& stage) const {
    return store_.view(plane, weight).narrow(0, stage.first_slot, stage.graph->width());
  }

  void bind_weights(Stage& stage) {
    const std::vector<int> uses = stage.graph->uses();
    for (const auto& [id, weight] : stage.weights) {
      const int64_t phase = store_.infos()[weight].phase;
      stage.frame.values[id] = part_of(Store::kWeights, weight, stage).detach().set_requires_grad(phase >= 0);
      if (!trains_ || phase != first_pass_.phase) continue;
      leaves_.push_back({weight, stage.first_slot, stage.frame.values[id], part_of(Store::kGradients, weight, stage)});
      if (uses[id] == 1 && is_only_user(stage, weight)) stage.homes[static_cast<ValueId>(id)] = leaves_.back().gradient;
    }
  }

  // In the stage's own slots.
  [[nodiscard]] bool is_only_user(const Stage& stage, size_t weight) const {
    return std::ranges::none_of(stages_, [&](const Stage& other) {
      return &other != &stage && other.first_slot < stage.end_slot() && stage.first_slot < other.end_slot() &&
             std::ranges::count(other.weights, weight, &Segment::Link::outer) > 0;
    });
  }

  [[nodiscard]] at::Tensor shared_value(const Segment::Source& source) const {
    const Stage& from = stages_[source.segment];
    return from.frame.values[from.graph->outputs[source.output]];
  }

  at::Tensor gather(std::span<const Segment::Source> sources) {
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

  Store& store_;
  const Structure::Pass& first_pass_;  // The first slot's. All have its phase, its batch and as many outputs.
  bool trains_;
  std::vector<Stage> stages_;
  std::vector<Leaf> leaves_;
};

}  // namespace

std::unique_ptr<Program> make_partial_program(Store& store, std::span<const std::shared_ptr<const Capture>> captures,
                                              size_t pass, Backend backend) {
  return std::make_unique<PartialProgram>(store, captures, pass, backend);
}

}  // namespace hfta::fused
