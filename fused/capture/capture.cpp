#include "fused/capture/capture.h"

#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fused/capture/devices.h"
#include "fused/capture/record.h"
#include "fused/capture/tracker.h"
#include "fused/core/device.h"
#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "fused/graph/padding.h"
#include "fused/graph/passes.h"

namespace hfta::fused {
namespace {

struct Recordings {
  struct Pass {
    int64_t phase = 0;
    int64_t rows = 0;
    Recording recording;
  };

  std::vector<Pass> passes;
  bool has_left_tensors = false;
};

Recordings record_passes(const Task& task, const Examples& examples, int64_t variant) {
  Recordings all;
  const auto add = [&](const StepFunction& function, int64_t phase, int64_t rows) {
    const c10::AutoGradMode mode(phase != kEvaluation);
    const auto pass = [&](const Batch& batch) {
      std::vector<at::Tensor> outputs = function(batch);
      check_outputs(outputs);
      if (task.after_pass) task.after_pass();
      return outputs;
    };
    const Batch batch = examples.make(rows, variant);
    const Findings findings = task.around_pass(variant, /*is_watched=*/true, [&] {
      all.passes.push_back({phase, rows, record(pass, batch, task.weights, task.shared)});
    });
    if (!findings.refusal.empty()) throw Unfusable(findings.refusal);
    all.has_left_tensors |= findings.has_left_tensors;
  };
  task.set_mode(Mode::kTrain);
  for (const int64_t rows : examples.train_rows) {
    for (int64_t phase = 0; phase < std::ssize(task.phases); ++phase) add(task.phases[phase].run, phase, rows);
  }
  task.set_mode(Mode::kEvaluate);
  for (const int64_t rows : examples.evaluate_rows) add(task.evaluate, kEvaluation, rows);
  return all;
}

bool are_alike(const Recordings& first, const Recordings& second) {
  return std::ranges::equal(first.passes, second.passes, [](const Recordings::Pass& a, const Recordings::Pass& b) {
    const Literals &one = a.recording.literals, &other = b.recording.literals;
    return a.recording.graph.text() == b.recording.graph.text() && one.numbers == other.numbers &&
           std::ranges::equal(one.constants, other.constants, &at::Tensor::equal);
  });
}

}  // namespace

std::string Structure::text() const {
  std::string text = fmt::format("precision {}\n", static_cast<int>(precision));
  for (const WeightInfo& weight : weights) text += fmt::format("{} of phase {}\n", weight.name, weight.phase);
  for (const Pass& pass : passes) text += fmt::format("phase {}\n{}", pass.phase, pass.graph.text());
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
    for (const NamedTensor& weight : task.weights) weight.tensor.set_data(weight.tensor.detach().to(device));
  }
  move_shared(task.shared, device);
  return task;
}

Capture capture(const Recipe& recipe, const Examples& examples, c10::Device device) {
  Capture result{.refusal = examples.why_unfusable};
  if (!result.refusal.empty()) return result;
  try {
    const DeviceLock device_lock(device, Precision::kFp32);
    const Task task = build_task(recipe, device);
    Structure structure{.weights = describe_weights(task), .precision = recipe.precision};
    for (const WeightInfo& weight : structure.weights) result.weight_count += weight.count();

    Recordings recordings = record_passes(task, examples, 0);
    if (recordings.has_left_tensors && !are_alike(recordings, record_passes(task, examples, 1))) {
      throw Unfusable("keeps tensors from one step for the next");
    }
    for (auto& [phase, rows, recording] : recordings.passes) {
      if (const auto type = half_type_of(recipe.precision)) add_casts(recording.graph, *type);
      structure.passes.push_back({phase, rows, std::move(recording.graph)});
      result.literals.push_back(std::move(recording.literals));
      result.may_depend_on_seed |= recording.may_depend_on_seed;
    }
    result.structure = std::make_shared<const Structure>(std::move(structure));
  } catch (const Unfusable& refusal) {
    result.refusal = fmt::format("the model {}", refusal.what());
  } catch (const std::exception& error) {
    rethrow_if_out_of_memory(error);
    result.refusal = fmt::format("the model fails: {}", first_line_of(error));
  }
  return result;
}

}  // namespace hfta::fused
