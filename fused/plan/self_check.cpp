#include "fused/plan/self_check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "fused/backend/device_lock.h"
#include "fused/core/errors.h"
#include "fused/core/out_of_memory.h"
#include "fused/core/widened.h"
#include "fused/exec/array_parts.h"

namespace hfta::fused {
namespace {

constexpr int kRounds = 2;

// Rounding moves a result by a few parts in ten million.
constexpr double kValueTolerance = 2e-4;
constexpr double kGradientTolerance = 2e-3;

// But it can tip a ReLU or a maximum to the other side, which moves gradients far more. So a second attempt also runs
// the module with its weights nudged by this share, which tips many more, and allows what that does to a gradient.
// It nudges them both ways, since only one of the two tips the very unit that rounding did.
constexpr double kNudge = 1e-5;

double norm_of(const at::Tensor& tensor) { return widened(tensor).nan_to_num(0, 0, 0).norm().item<double>(); }

// `floor` is for sums that cancel to nearly zero.
bool agree(const at::Tensor& got, const at::Tensor& wanted, double tolerance = kValueTolerance, double floor = 1e-6) {
  if (!got.isfinite().equal(wanted.isfinite())) return false;
  return norm_of(widened(got).sub(widened(wanted))) <= tolerance * norm_of(wanted) + floor;
}

// Moves the module's weights a little, away from any special start such as zeros, and gives the fused trial the same.
void perturb(const Store& module, const Store& fused, at::Generator& generator) {
  for (size_t weight = 0; weight < module.infos().size(); ++weight) {
    const at::Tensor& values = module.view(Store::kWeights, weight);
    if (module.infos()[weight].phase >= 0 && values.numel() > 0) {
      const double typical = std::max(0.01, norm_of(values) / std::sqrt(values.numel()));
      values.add_(at::randn(values.sizes(), generator, values.scalar_type()).to(values.device()), 0.1 * typical);
    }
    fused.view(Store::kWeights, weight).copy_(values);
  }
}

void nudge(const Store& module, const Store& up, const Store& down, at::Generator& generator) {
  for (size_t weight = 0; weight < module.infos().size(); ++weight) {
    const at::Tensor& values = module.view(Store::kWeights, weight);
    for (const Store* nudged : {&up, &down}) nudged->view(Store::kWeights, weight).copy_(values);
    if (module.infos()[weight].phase < 0) continue;
    const at::Tensor shares = at::randn(values.sizes(), generator, values.scalar_type()).to(values.device());
    up.view(Store::kWeights, weight).addcmul_(values, shares, kNudge);
    down.view(Store::kWeights, weight).addcmul_(values, shares, -kNudge);
  }
}

std::string compare_stores(const Store& fused, const Store& module, std::span<const ArrayParts> nudged, int64_t phase) {
  const double floor = 1e-5 * norm_of(module.plane(Store::kGradients));
  for (size_t weight = 0; weight < module.infos().size(); ++weight) {
    const WeightInfo& info = module.infos()[weight];
    if (!agree(fused.view(Store::kWeights, weight), module.view(Store::kWeights, weight))) {
      return fmt::format("\"{}\"", info.name);
    }
    if (phase == kEvaluation || info.phase != phase) continue;
    const at::Tensor& wanted = module.view(Store::kGradients, weight);
    double tipping = 0;
    for (const ArrayParts& one : nudged) {
      tipping = std::max(tipping, 2 * norm_of(one.store->view(Store::kGradients, weight).sub(wanted)));
    }
    if (fused.has_gradient(weight, 0) != module.has_gradient(weight, 0) ||
        !agree(fused.view(Store::kGradients, weight), wanted, kGradientTolerance, floor + tipping)) {
      return fmt::format("the gradient of \"{}\"", info.name);
    }
  }
  return {};
}

std::string first_difference(const Recipe& recipe, const std::shared_ptr<const Capture>& capture, Backend backend,
                             const Examples& examples, c10::Device device, int attempt) {
  const c10::NoGradGuard no_grad;
  const cuda::Turn turn(device, Precision::kFp32);
  ArrayParts fused = assemble({&recipe, 1}, {capture}, backend, device);
  const cpu::UseLanes lanes(fused.lanes);
  ArrayParts module = assemble({&recipe, 1}, {}, Backend::kUnfused, device);
  std::vector<ArrayParts> nudged(attempt > 0 ? 2 : 0);
  for (ArrayParts& one : nudged) one = assemble({&recipe, 1}, {}, Backend::kUnfused, device);
  at::Generator generator = at::detail::createCPUGenerator(attempt);
  for (int round = 0; round < kRounds; ++round) {
    perturb(*module.store, *fused.store, generator);
    if (!nudged.empty()) nudge(*module.store, *nudged[0].store, *nudged[1].store, generator);
    const int variant = 1 + attempt * kRounds + round;  // Capture had variant 0.
    for (const Structure::Pass& pass : capture->structure->passes) {
      const Batch batch = examples.make(pass.rows, variant);
      const PassKeys keys = module.keys(variant);
      const std::vector<at::Tensor> got = fused.executor->run(pass.phase, batch, keys, nullptr);
      const std::vector<at::Tensor> wanted = module.executor->run(pass.phase, batch, keys, nullptr);
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (got.size() == wanted.size() && agree(got[i], wanted[i])) continue;
        return i == 0 ? "the loss" : fmt::format("metric {}", i);
      }
      for (const ArrayParts& one : nudged) one.executor->run(pass.phase, batch, keys, nullptr);
      std::string difference = compare_stores(*fused.store, *module.store, nudged, pass.phase);
      if (!difference.empty()) return difference;
    }
  }
  return {};
}

}  // namespace

std::string self_check(const Recipe& recipe, const std::shared_ptr<const Capture>& capture, Backend backend,
                       const Examples& examples, c10::Device device) {
  try {
    const std::string difference = first_difference(recipe, capture, backend, examples, device, 0);
    if (difference.empty() || first_difference(recipe, capture, backend, examples, device, 1).empty()) return {};
    return fmt::format(
        "the model and its recording differ in {}, so it may keep state or draw numbers outside its tensors",
        difference);
  } catch (const std::exception& error) {
    rethrow_if_out_of_memory(error);
    return fmt::format("the model fails in its first steps: {}", first_line_of(error));
  }
}

}  // namespace hfta::fused
