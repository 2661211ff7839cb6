#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <stdexcept>

#include "fused/cpu/lanes/lane_run.h"
#include "fused/cuda/ops/pass.h"
#include "fused/exec/backward.h"
#include "fused/exec/executor.h"
#include "fused/exec/program.h"

namespace hfta::fused {
namespace {

// For trials that all have one structure.
class WholeProgram : public Program {
 public:
  WholeProgram(const Structure::Pass& pass, std::span<const Literals* const> literals, Store& store, Backend backend)
      : graph_(pass.graph, literals), phase_(pass.phase), store_(store), frame_(frame_for(store, graph_)) {
    const std::vector<int> uses = graph_.uses();
    for (size_t weight = 0; weight < store.infos().size(); ++weight) {
      leaves_.push_back(
          store.view(Store::kWeights, weight).detach().set_requires_grad(store.infos()[weight].phase >= 0));
      frame_.values[graph_.weights[weight]] = leaves_.back();
      if (phase_ != kEvaluation && store.infos()[weight].phase == phase_ && uses[graph_.weights[weight]] == 1) {
        homes_[graph_.weights[weight]] = store.view(Store::kGradients, weight);
      }
    }
    if (phase_ != kEvaluation) loss_scales_ = store.counters().loss_scales[phase_];

    const std::vector<Choice> choices = choose_rules(graph_, backend, store.device());
    if (phase_ != kEvaluation) why_not_replayable_ = why_host_is_needed(choices);
    const auto is_lane = [](const Choice& choice) { return choice.rule == Rule::kLane; };
    for (auto next = choices.begin(); next != choices.end();) {
      if (!is_lane(*next)) {
        steps_.emplace_back([this, choice = *next++] { run_node(graph_, choice, phase_ != kEvaluation, frame_); });
        continue;
      }
      const bool has_all_gradients = std::none_of(
          choices.begin(), next, [&](const Choice& earlier) { return graph_.needs_gradient(*earlier.node); });
      std::vector<const Node*> nodes;
      for (; next != choices.end() && is_lane(*next); ++next) nodes.push_back(next->node);
      if (has_all_gradients && next == choices.end() && is_loss_made_by(nodes)) {
        whole_step_ = std::make_unique<LaneRun>(graph_, store, nodes, phase_);
      } else {
        steps_.emplace_back([this, run = std::make_shared<LaneRun>(graph_, store, nodes, -1)] { run->run(frame_); });
      }
    }
  }

  [[nodiscard]] std::string why_not_replayable() const override { return why_not_replayable_; }

  std::vector<at::Tensor> run(const Batch& batch, const PassKeys& keys, Optimizer* optimizer) override {
    const c10::AutoGradMode mode(phase_ != kEvaluation);
    check_batch(graph_, batch, store_.device());
    for (size_t i = 0; i < batch.size(); ++i) frame_.values[graph_.batch[i]] = batch[i];
    const auto free_activations = c10::make_scope_exit([&] { free_results(graph_, frame_); });
    cuda::Pass cuda_pass(store_.device(), homes_, loss_scales_);
    frame_.keys = &keys;
    frame_.cuda_pass = &cuda_pass;
    for (const auto& step : steps_) step();
    if (whole_step_) {
      whole_step_->train(frame_, optimizer);
      for (size_t weight = 0; weight < leaves_.size(); ++weight) {
        if (store_.infos()[weight].phase != phase_) continue;
        note_gradient(weight, graph_.values[graph_.weights[weight]].needs_gradient, std::nullopt, store_);
      }
    } else if (phase_ != kEvaluation) {
      store_gradients(graph_.for_each_trial(frame_, graph_.outputs[0]), leaves_, phase_, std::nullopt, store_);
    }

    cuda_pass.join();
    const c10::NoGradGuard no_grad;
    for (const BufferUpdate& update : graph_.updates) {
      store_.view(Store::kWeights, update.weight).copy_(frame_.values[update.value]);
    }
    std::vector<at::Tensor> outputs;
    for (const ValueId id : graph_.outputs) outputs.push_back(graph_.for_each_trial(frame_, id));
    return outputs;
  }

 private:
  [[nodiscard]] bool is_loss_made_by(const std::vector<const Node*>& nodes) const {
    const ValueId loss = graph_.outputs[0];
    return phase_ != kEvaluation && graph_.values[loss].needs_gradient &&
           std::ranges::any_of(nodes, [&](const Node* node) { return node->results[0] == loss; });
  }

  FusedGraph graph_;
  int64_t phase_;
  Store& store_;
  Frame frame_;
  std::vector<at::Tensor> leaves_;  // Each aliases a weight in the store.
  cuda::Pass::Homes homes_;
  at::Tensor loss_scales_;
  std::string why_not_replayable_;
  std::vector<std::function<void()>> steps_;
  std::unique_ptr<LaneRun> whole_step_;  // After the steps, if all that has a gradient is on lanes.
};

class GraphExecutor : public Executor {
 public:
  GraphExecutor(Store& store, std::vector<std::shared_ptr<const Capture>> captures, Backend backend)
      : store_(store),
        backend_(backend),
        captures_(std::move(captures)),
        programs_(captures_[0]->structure->passes.size()) {}

  std::vector<at::Tensor> run(int64_t phase, const Batch& batch, const PassKeys& keys, Optimizer* optimizer) override {
    return program(phase, batch.at(0).size(0)).run(batch, keys, optimizer);
  }

  [[nodiscard]] std::string why_not_replayable() const override {
    for (const auto& made : programs_) {
      if (made && !made->why_not_replayable().empty()) return made->why_not_replayable();
    }
    return {};
  }

 private:
  Program& program(int64_t phase, int64_t rows) {
    const std::vector<Structure::Pass>& passes = captures_[0]->structure->passes;
    for (size_t index = 0; index < passes.size(); ++index) {
      if (passes[index].phase != phase || passes[index].rows != rows) continue;
      if (!programs_[index]) programs_[index] = make_program(index);
      return *programs_[index];
    }
    throw std::invalid_argument(c10::str("a batch has ", rows, " rows. List that size in Examples::",
                                         phase == kEvaluation ? "evaluate_rows." : "train_rows."));
  }

  [[nodiscard]] std::unique_ptr<Program> make_program(size_t pass) const {
    std::vector<const Literals*> literals;
    literals.reserve(captures_.size());
    for (const auto& capture : captures_) {
      if (capture->structure != captures_[0]->structure) return make_partial_program(store_, captures_, pass, backend_);
      literals.push_back(&capture->literals[pass]);
    }
    return std::make_unique<WholeProgram>(captures_[0]->structure->passes[pass], literals, store_, backend_);
  }

  Store& store_;
  Backend backend_;
  std::vector<std::shared_ptr<const Capture>> captures_;
  std::vector<std::unique_ptr<Program>> programs_;  // By pass, each made when it is first needed.
};

}  // namespace

std::unique_ptr<Executor> make_graph_executor(Store& store, std::vector<std::shared_ptr<const Capture>> captures,
                                              Backend backend) {
  return std::make_unique<GraphExecutor>(store, std::move(captures), backend);
}

}  // namespace hfta::fused
