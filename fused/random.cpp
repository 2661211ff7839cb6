#include "fused/random.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/util/ScopeExit.h>

#include <mutex>

#include "fused/cpu/dropout.h"

namespace hfta::fused {
namespace {

// One round of SplitMix64.
uint64_t absorb(uint64_t key, uint64_t word) {
  uint64_t bits = key + (word + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

uint64_t pass_key(uint64_t seed, int64_t step, int64_t stream) { return absorb(absorb(absorb(0, seed), step), stream); }

uint64_t site_key(uint64_t pass, int64_t site) { return absorb(pass, site); }

at::Tensor dropout_factors(std::span<const uint64_t> keys, std::span<const double> rates, at::IntArrayRef sizes,
                           const at::TensorOptions& options) {
  const auto trials = static_cast<int64_t>(keys.size());
  const int64_t count = c10::multiply_integers(sizes);
  at::Tensor kept = at::empty({trials, count}, at::kFloat);
  at::Tensor scales = at::empty({trials, 1}, at::kDouble);
  for (int64_t trial = 0; trial < trials; ++trial) {
    cpu::draw_kept(keys[trial], rates[trial], kept.data_ptr<float>() + trial * count, count);
    scales.data_ptr<double>()[trial] = cpu::dropout_scale(rates[trial]);
  }
  std::vector<int64_t> shape = sizes.vec();
  shape.insert(shape.begin(), trials);
  return kept.to(options).mul_(scales.to(options)).view(shape);
}

void with_generator(c10::Device device, uint64_t seed, const std::function<void()>& draw) {
  static std::recursive_mutex turn;
  const std::scoped_lock lock(turn);
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const at::Tensor before = generator.get_state();
  const auto restore = c10::make_scope_exit([&] { generator.set_state(before); });
  generator.set_current_seed(seed);
  draw();
}

}  // namespace hfta::fused
