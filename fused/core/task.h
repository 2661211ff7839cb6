#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace torch::nn {
class Module;
}

namespace hfta::fused {

// The tensors of one step, such as features and targets. Axis 0 of the first counts the rows.
using Batch = std::vector<at::Tensor>;

// Ordinary LibTorch code from a batch to a loss and then any metrics, each a mean over the rows with no dimensions.
// After those may come tensors with dimensions, such as the logits: see Array::evaluate.
using StepFunction = std::function<std::vector<at::Tensor>(const Batch&)>;

// Throws std::invalid_argument unless `outputs` are what a step function must return.
void check_outputs(const std::vector<at::Tensor>& outputs);

struct NamedTensor {
  std::string name;
  at::Tensor tensor;
};

// One loss and one optimizer step. Ordinary training has one phase; a GAN has two.
struct Phase {
  StepFunction run;
  std::vector<std::string> trains;  // Names of weights. No weight is in two phases.
};

enum class Mode { kTrain, kEvaluate };

// What a pass did that no call of an operator shows.
struct Findings {
  std::string refusal;            // Why a recording of it would be wrong, if so. It completes "the model ...".
  bool has_left_tensors = false;  // Such as a cache, which a later pass may read.
  std::string switched;           // The parts that it has left in another mode than `set_mode` gave them.
};

// The names of a task's state outside its weights start with this.
inline constexpr std::string_view kStatePrefix = "hfta:";

// One trial's model, as if it were to train alone. The functions must change `weights` in place only.
struct Task {
  std::vector<NamedTensor> weights;  // Parameters, then buffers, under the module's own names.
  std::vector<Phase> phases;
  StepFunction evaluate;
  std::function<void(Mode)> set_mode;
  // Frozen tensors that all trials read, such as a pretrained base. They are in no checkpoint, and are moved, in
  // place, to the device that trains.
  std::vector<at::Tensor> shared;
  // If it is set, it follows each step function and its backward pass, so it may write to buffers that those needed.
  std::function<void()> after_pass;

  // These are for a model with state outside its weights, such as counters and generators.
  // Every pass runs inside this, with its backward pass and `after_pass`. `key` seeds its draws. Only a pass that
  // `is_watched` has findings.
  std::function<Findings(uint64_t key, bool is_watched, const std::function<void()>& pass)> around_pass =
      [](uint64_t /*key*/, bool /*is_watched*/, const std::function<void()>& pass) {
        pass();
        return Findings();
      };
  std::function<std::vector<NamedTensor>()> save_state = [] { return std::vector<NamedTensor>(); };
  // Takes what `save_state` gave, among any other tensors.
  std::function<void(std::span<const NamedTensor>)> load_state = [](std::span<const NamedTensor> /*tensors*/) {};
  // Whether `save_state` gives all that passes have changed, and so nothing if they have changed nothing. Only then can
  // a fused trial take a detour through its own code (exec/detours.h), and so branch on values or take any batch.
  bool saves_all_state = false;
  std::string place;  // The file and line of its code, for a refusal that has no better one.
};

// A task of one phase, which trains every parameter of `module` that requires a gradient.
[[nodiscard]] Task make_task(const std::shared_ptr<torch::nn::Module>& module, StepFunction train,
                             StepFunction evaluate);

// What is known of a weight without its numbers.
struct WeightInfo {
  std::string name;
  std::vector<int64_t> sizes;
  at::ScalarType dtype = at::kFloat;
  int64_t phase = -1;  // The phase that trains it. Buffers and frozen parameters have none.

  [[nodiscard]] int64_t count() const { return c10::multiply_integers(sizes); }
  [[nodiscard]] int64_t bytes() const { return count() * static_cast<int64_t>(c10::elementSize(dtype)); }
  bool operator==(const WeightInfo&) const = default;
};

// Throws std::invalid_argument if the phases name weights wrongly, or train weights of different types.
[[nodiscard]] std::vector<WeightInfo> describe_weights(const Task& task);

}  // namespace hfta::fused
