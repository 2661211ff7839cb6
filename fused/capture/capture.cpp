#include "fused/capture/capture.h"

#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "fused/capture/devices.h"
#include "fused/capture/record.h"
#include "fused/capture/tracker.h"
#include "fused/core/device.h"
#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "fused/core/tensors.h"
#include "fused/graph/padding.h"
#include "fused/graph/passes.h"

namespace hfta::fused {
namespace {

// How many examples are asked for their branches, and how many of those a pass may have.
constexpr int64_t kExamplesToAsk = 8;
constexpr size_t kMostBranches = 3;

class Recordings {
 public:
  struct Pass {
    int64_t phase = 0;
    size_t shape = 0;
    int64_t variant = 0;
    Recording recording;
  };

  Recordings(const Task& task, const Examples& examples, int64_t variant) : task_(task) {
    for (size_t shape = 0; const Examples::Shape& make : examples.shapes(Mode::kTrain)) {
      for (int64_t phase = 0; phase < std::ssize(task.phases); ++phase) add_branches({phase, shape, variant}, make);
      ++shape;
    }
    for (size_t shape = 0; const Examples::Shape& make : examples.shapes(Mode::kEvaluate))
      add_branches({kEvaluation, shape++, variant}, make);
  }

  std::vector<Pass> passes;
  bool has_left_tensors = false;

 private:
  void add_branches(Pass pass, const Examples::Shape& make) {
    const size_t first = passes.size();
    for (const int64_t end = pass.variant + kExamplesToAsk; pass.variant < end; ++pass.variant) {
      const Batch batch = make(pass.variant);
      const std::span known = std::span(passes).subspan(first);
      if (std::ranges::any_of(known, [&](const Pass& one) { return one.recording.guards.of_batch.holds(batch); }))
        continue;
      if (known.size() == kMostBranches) refuse_host_read(", and it differs too often");
      passes.push_back({pass.phase, pass.shape, pass.variant, record_usual_path(pass.phase, batch, pass.variant)});
      if (passes.back().recording.guards.of_batch.is_empty()) return;
    }
  }

  // Where draws may choose the path, as LayerDrop's do, it is the first that comes twice.
  Recording record_usual_path(int64_t phase, const Batch& batch, int64_t key) {
    const auto draws = [](const Node& node) { return node.random_site >= 0 && !node.as<op::Dropout>(); };
    for (std::set<std::string> paths;; ++key) {
      Recording recording = record_from_its_mode(phase, batch, key);
      if (!recording.guards.ends_graph || std::ranges::none_of(recording.graph.nodes, draws)) return recording;
      if (!paths.insert(recording.graph.text()).second) return recording;
      if (paths.size() == kExamplesToAsk) refuse_host_read(", and it differs too often");
    }
  }

  // A pass may switch a part's mode, as `self.backbone.eval()` does, if all do so alike, and before they use that part.
  Recording record_from_its_mode(int64_t phase, const Batch& batch, uint64_t key) {
    task_.set_mode(phase == kEvaluation ? Mode::kEvaluate : Mode::kTrain);
    Recording recording = record_once(phase, batch, key);
    const std::string switched = switched_, &usual = usually_switched_.try_emplace(phase, switched).first->second;
    if (switched != usual ||
        (!switched.empty() && record_once(phase, batch, key).graph.text() != recording.graph.text())) {
      throw Unfusable(fmt::format("leaves {} in another mode for its next steps", switched.empty() ? usual : switched));
    }
    return recording;
  }

  Recording record_once(int64_t phase, const Batch& batch, uint64_t key) {
    const c10::AutoGradMode mode(phase != kEvaluation);
    const auto pass = [&](const Batch& own) {
      std::vector<at::Tensor> outputs = phase == kEvaluation ? task_.evaluate(own) : task_.phases[phase].run(own);
      check_outputs(outputs);
      if (task_.after_pass) task_.after_pass();
      return outputs;
    };
    Recording recording;
    const Findings findings = task_.around_pass(
        key, /*is_watched=*/true, [&] { recording = record(pass, batch, task_.weights, task_.shared, key); });
    if (!findings.refusal.empty()) throw Unfusable(findings.refusal);
    has_left_tensors |= findings.has_left_tensors;
    switched_ = findings.switched;
    if (phase != kEvaluation && !recording.graph.values[recording.graph.outputs[0]].needs_gradient)
      throw Unfusable("gives a loss that depends on no weight");
    if (!host_read_) host_read_ = recording.host_read;
    // Another branch might read what this one keeps, and a graph keeps nothing.
    if (host_read_ && (has_left_tensors || !task_.saves_all_state))
      refuse_host_read(has_left_tensors ? ", and keeps tensors for its next steps" : "");
    return recording;
  }

  [[noreturn]] void refuse_host_read(const std::string& more) const {
    const Unfusable read = host_read_.value_or(Unfusable("branches"));
    throw Unfusable(read.what() + more, read.place);
  }

  const Task& task_;
  std::optional<Unfusable> host_read_;
  std::string switched_;                             // By the last pass.
  std::map<int64_t, std::string> usually_switched_;  // By phase.
};

bool are_alike(const Recordings& first, const Recordings& second) {
  return std::ranges::equal(first.passes, second.passes, [](const Recordings::Pass& a, const Recordings::Pass& b) {
    const Literals &one = a.recording.literals, &other = b.recording.literals;
    return a.recording.graph.text() == b.recording.graph.text() && one.numbers == other.numbers &&
           std::ranges::equal(one.constants, other.constants, &at::Tensor::equal);
  });
}

// The small untrained weights that passes read and never write, and that another seed leaves the same. BERT's
// `position_ids` is one: as a constant, it is shared by all trials.
std::map<size_t, at::Tensor> fixed_weights(const Recipe& recipe, const Task& task, const Structure& structure) {
  constexpr int64_t kMostNumbers = 1 << 18;  // Each capture has copies of them.
  std::set<size_t> chosen;
  for (const Structure::Pass& pass : structure.passes) {
    const std::vector<int> uses = pass.graph.uses();
    for (size_t weight = 0; weight < structure.weights.size(); ++weight) {
      if (!task.weights[weight].tensor.requires_grad() && uses[pass.graph.weights[weight]] > 0) chosen.insert(weight);
    }
  }
  for (const Structure::Pass& pass : structure.passes) {
    for (const BufferUpdate& update : pass.graph.updates) chosen.erase(update.weight);
  }
  std::map<size_t, at::Tensor> fixed;
  if (chosen.empty()) return fixed;
  Recipe other = recipe;
  ++other.seed;
  const Task twin = build_task(other);
  if (describe_weights(twin) != structure.weights) return fixed;
  for (int64_t numbers = 0; const size_t weight : chosen) {
    const at::Tensor own = task.weights[weight].tensor.detach().cpu();
    if (numbers + own.numel() > kMostNumbers || !own.equal(twin.weights[weight].tensor)) continue;
    numbers += own.numel();
    fixed[weight] = own.clone(at::MemoryFormat::Contiguous);
  }
  return fixed;
}

// Each gets a new value, which nothing uses, so that the graph keeps one for every weight.
void make_constant(const std::map<size_t, at::Tensor>& fixed, Graph& graph, Literals& literals) {
  for (const auto& [weight, numbers] : fixed) {
    graph.constants.push_back(
        std::exchange(graph.weights[weight], graph.add_value(graph.values[graph.weights[weight]])));
    literals.constants.push_back(numbers);
  }
}

}  // namespace

std::string refusal_text(const std::string& reason, const std::string& place) {
  return fmt::format("the model {}{}{}", reason, place.empty() ? "" : ", at ", place);
}

std::string Structure::text() const {
  std::string text = fmt::format("precision {}\n", static_cast<int>(precision));
  for (const WeightInfo& weight : weights) text += fmt::format("{} of phase {}\n", weight.name, weight.phase);
  for (const Pass& pass : passes)
    text += fmt::format("phase {} guard {}\n{}", pass.phase, pass.ends_in_guard, pass.graph.text());
  return text;
}

std::string Structure::text_without_sizes() const {
  Structure bare = *this;
  for (Pass& pass : bare.passes) pass.graph = without_sizes(std::move(pass.graph));
  return bare.text();
}

Task build_task(const Recipe& recipe) {
  Task task;
  with_generator(c10::kCPU, recipe.seed, [&] { task = recipe.build(); });
  if (task.phases.size() != recipe.optimizers.size()) {
    throw std::invalid_argument(fmt::format("a task with {} phases needs as many optimizers, but its recipe has {}",
                                            task.phases.size(), recipe.optimizers.size()));
  }
  return task;
}

Task build_task(const Recipe& recipe, c10::Device device) {
  Task task = build_task(recipe);
  if (!device.is_cpu()) {
    for (const NamedTensor& weight : task.weights) replace_data(weight.tensor, weight.tensor.detach().to(device));
  }
  move_shared(task.shared, device);
  return task;
}

Capture capture(const Recipe& recipe, const Examples& examples, c10::Device device) {
  Capture result;
  try {
    const DeviceLock device_lock(device, Precision::kFp32);
    const Task task = build_task(recipe, device);
    Structure structure{.weights = describe_weights(task), .precision = recipe.precision};
    for (const WeightInfo& weight : structure.weights) result.weight_count += weight.count();

    result.may_detour = task.saves_all_state;
    result.place = task.place;

    Recordings recordings(task, examples, 0);
    if (recordings.has_left_tensors && !are_alike(recordings, Recordings(task, examples, 1))) {
      throw Unfusable("keeps tensors from one step for the next");
    }
    for (auto& [phase, shape, variant, recording] : recordings.passes) {
      if (const auto type = half_type_of(recipe.precision)) {
        if (recording.graph.takes_gradients()) throw Unfusable("takes gradients in half precision");
        add_casts(recording.graph, *type);
      }
      structure.passes.push_back({phase, shape, std::move(recording.graph), recording.guards.ends_graph});
      result.branches.push_back({recording.guards.of_batch, variant});
      result.literals.push_back(std::move(recording.literals));
      result.may_depend_on_seed |= recording.may_depend_on_seed;
    }
    if (result.may_detour)
      result.fixed = fixed_weights(recipe, task, structure);  // A detour mends any mistake in them.
    for (size_t pass = 0; pass < structure.passes.size(); ++pass)
      make_constant(result.fixed, structure.passes[pass].graph, result.literals[pass]);
    result.structure = std::make_shared<const Structure>(std::move(structure));
  } catch (const Unfusable& refusal) {
    result.refusal = refusal_text(refusal.what(), refusal.place.empty() ? result.place : refusal.place);
  } catch (const std::exception& error) {
    rethrow_if_out_of_memory(error);
    result.refusal = fmt::format("the model fails: {}", first_line_of(error));
  }
  return result;
}

}  // namespace hfta::fused
