#include "fused/plan/self_check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "fused/capture/tracker.h"
#include "fused/core/device.h"
#include "fused/core/errors.h"
#include "fused/core/tensors.h"
#include "fused/exec/array_parts.h"
#include "fused/graph/padding.h"

namespace hfta::fused {
namespace {

constexpr int kMostRounds = 2, kMostAttempts = 2, kMostTries = 8;
constexpr size_t kShapesToCheck = 4;  // A further one is checked only if it has other calls.

// Rounding moves a result by a few parts in ten million.
constexpr double kValueTolerance = 2e-4;
constexpr double kGradientTolerance = 2e-3;

// But it can tip a ReLU or a maximum to the other side, which moves gradients far more. So a second attempt also runs
// the module with its weights nudged by this share, which tips many more, and allows what that does to a gradient.
// It nudges them both ways, since only one of the two tips the very unit that rounding did.
constexpr double kNudge = 1e-5;

at::Tensor numbers_of(const at::Tensor& tensor) { return widened(tensor.detach()).contiguous(); }

// Of its finite numbers.
double norm_of(const at::Tensor& tensor) {
  const at::Tensor numbers = numbers_of(tensor);
  double squares = 0;
  for (const double one : std::span(numbers.const_data_ptr<double>(), numbers.numel()))
    squares += std::isfinite(one) ? one * one : 0;
  return std::sqrt(squares);
}

// `floor` is for sums that cancel to nearly zero.
bool agree(const at::Tensor& got, const at::Tensor& wanted, double tolerance, double floor) {
  if (got.defined() != wanted.defined() || !got.defined()) return got.defined() == wanted.defined();
  if (got.sizes() != wanted.sizes()) return false;
  const at::Tensor a = numbers_of(got), b = numbers_of(wanted);
  double error = 0, size = 0;
  const double *ones = a.const_data_ptr<double>(), *others = b.const_data_ptr<double>();
  for (int64_t i = 0, count = a.numel(); i < count; ++i) {
    const double one = ones[i], other = others[i];
    if (std::isfinite(one) != std::isfinite(other)) return false;
    if (!std::isfinite(one)) continue;
    error += (one - other) * (one - other);
    size += other * other;
  }
  return std::sqrt(error) <= tolerance * std::sqrt(size) + floor;
}

at::Tensor noise_like(const at::Tensor& values, at::Generator& generator) {
  return at::randn(values.sizes(), generator, values.scalar_type()).to(values.device());
}

// Moves the trained weights a little, away from any special start such as zeros.
void perturb(const Store& store, at::Generator& generator) {
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    const at::Tensor& values = store.view(Store::kWeights, weight);
    if (store.infos()[weight].phase < 0 || values.numel() == 0) continue;
    values.add_(noise_like(values, generator), 0.1 * std::max(0.01, norm_of(values) / std::sqrt(values.numel())));
  }
}

// Gives the first array's weights to the others, nudged in opposite ways for any third and fourth.
void share_weights(std::span<const ArrayParts> arrays, at::Generator& generator) {
  const Store& source = *arrays[0].store;
  for (size_t weight = 0; weight < source.infos().size(); ++weight) {
    const at::Tensor& values = source.view(Store::kWeights, weight);
    for (const ArrayParts& other : arrays.subspan(1)) {
      corner(other.store->view(Store::kWeights, weight), values.sizes()).copy_(values);
    }
    if (arrays.size() == 2 || source.infos()[weight].phase < 0) continue;
    const at::Tensor shares = noise_like(values, generator);
    arrays[2].store->view(Store::kWeights, weight).addcmul_(values, shares, kNudge);
    arrays[3].store->view(Store::kWeights, weight).addcmul_(values, shares, -kNudge);
  }
}

// In the shapes that `like` has, so that the padding of a fused trial must be zero.
Outcome outcome_of(const ArrayParts& array, const Store& like, int64_t phase, const Batch& batch,
                   const PassKeys& keys) {
  Outcome outcome{array.executor->run(phase, batch, keys, nullptr)};
  const Store& store = *array.store;
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    const WeightInfo& info = store.infos()[weight];
    const auto copy = [&](Store::Plane plane) {
      return padded(store.view(plane, weight), like.view(plane, weight).sizes());
    };
    outcome.weights.push_back({info.name, copy(Store::kWeights)});
    const bool has_gradient = phase != kEvaluation && info.phase == phase && store.has_gradient(weight, 0);
    outcome.gradients.push_back(has_gradient ? copy(Store::kGradients) : at::Tensor());
  }
  return outcome;
}

std::string attempt_check(const Recipe& recipe, const std::shared_ptr<const Capture>& capture, const Backend& backend,
                          const Examples& examples, c10::Device device, int rounds, int attempt) {
  const c10::NoGradGuard no_grad;
  const DeviceLock device_lock(device, Precision::kFp32);
  const Recipe plain = recipe.plain();
  std::vector<ArrayParts> arrays;  // The module, the fused trial, and in a second attempt two nudged modules.
  for (int index = 0; index < 2 + 2 * attempt; ++index) {
    arrays.push_back(index == 1 ? assemble({&plain, 1}, {capture}, backend, device, Driver(), std::array<int64_t, 1>{0})
                                : assemble({&plain, 1}, {}, backend, device));
  }
  at::Generator generator = at::detail::createCPUGenerator(attempt);
  for (int round = 0; round < rounds; ++round) {
    perturb(*arrays[0].store, generator);
    share_weights(arrays, generator);
    arrays[1].executor->load_state(0, {});
    std::set<std::string> calls;
    for (size_t index = 0; const Structure::Pass& pass : capture->structure->passes) {
      const Capture::Branch& branch = capture->branches[index++];
      if (!calls.insert(without_sizes(pass.graph).text()).second && pass.shape >= kShapesToCheck) continue;
      const Examples::Shape make =
          examples.shapes(pass.phase == kEvaluation ? Mode::kEvaluate : Mode::kTrain)[pass.shape];
      // A detour compares the module with itself, so look for a batch and draws that take the recorded branch.
      for (int tries = 0;; ++tries) {
        if (tries == kMostTries) {
          const std::string error = arrays[1].executor->last_error();
          throw Unfusable(error.empty() ? "branches on a tensor's value, and seldom twice in the same way"
                                        : "has an operator that raises an error when it is fused (" + error + ")");
        }
        const int variant = 1 + (tries * kMostAttempts + attempt) * kMostRounds + round;  // Capture began with 0.
        Batch batch = make(variant);
        if (!branch.guard.holds(batch)) batch = make(branch.variant);
        const int64_t detours = arrays[1].executor->detours();
        std::vector<Outcome> outcomes;
        for (const ArrayParts& array : arrays)
          outcomes.push_back(outcome_of(array, *arrays[1].store, pass.phase, batch, arrays[0].keys(variant)));
        std::string difference =
            first_difference(outcomes[1], outcomes[0], kValueTolerance, std::span(outcomes).subspan(2));
        if (!difference.empty()) return difference;
        if (arrays[1].executor->detours() == detours) break;
      }
    }
  }
  return {};
}

}  // namespace

std::string first_difference(const Outcome& got, const Outcome& wanted, double tolerance,
                             std::span<const Outcome> nudged) {
  const double floor = 5e-3 * tolerance;
  for (size_t i = 0; i < wanted.outputs.size(); ++i) {
    if (got.outputs.size() == wanted.outputs.size() && agree(got.outputs[i], wanted.outputs[i], tolerance, floor))
      continue;
    return i == 0 ? "the loss" : fmt::format("metric {}", i);
  }
  double whole_gradient = 0;
  for (const at::Tensor& one : wanted.gradients)
    whole_gradient = std::hypot(whole_gradient, one.defined() ? norm_of(one) : 0);
  for (size_t i = 0; i < wanted.weights.size(); ++i) {
    const std::string& name = wanted.weights[i].name;
    if (!agree(got.weights[i].tensor, wanted.weights[i].tensor, tolerance, floor)) return fmt::format("\"{}\"", name);
    if (wanted.gradients.empty()) continue;
    double tipping = 0;
    for (const Outcome& one : nudged) {
      if (!one.gradients[i].defined() || !wanted.gradients[i].defined()) continue;
      tipping = std::max(tipping, 2 * norm_of(one.gradients[i].sub(wanted.gradients[i])));
    }
    if (!agree(got.gradients[i], wanted.gradients[i], kGradientTolerance, 1e-5 * whole_gradient + tipping)) {
      return fmt::format("the gradient of \"{}\"", name);
    }
  }
  return {};
}

std::string self_check(const Recipe& recipe, const std::shared_ptr<const Capture>& capture, const Backend& backend,
                       const Examples& examples, c10::Device device, bool is_code_checked) {
  const int rounds = is_code_checked ? 1 : kMostRounds;
  try {
    const std::string difference = attempt_check(recipe, capture, backend, examples, device, rounds, 0);
    if (difference.empty() || attempt_check(recipe, capture, backend, examples, device, rounds, 1).empty()) return {};
    return refusal_text(
        fmt::format("and its recording differ in {}, so it may keep state or draw numbers outside its tensors",
                    difference),
        capture->place);
  } catch (const Unfusable& refusal) {
    return refusal_text(refusal.what(), capture->place);
  } catch (const std::exception& error) {
    rethrow_if_out_of_memory(error);
    return fmt::format("the model fails in its first steps: {}", first_line_of(error));
  }
}

}  // namespace hfta::fused
