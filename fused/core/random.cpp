#include "fused/core/random.h"

#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <mutex>
#include <span>

#include "fused/core/tensors.h"

namespace hfta::fused {
namespace {

// A tensor of int32 or int64 that acts as unsigned, which few devices have arithmetic for. Sums and products wrap.
struct Unsigned {
  at::Tensor bits;

  [[nodiscard]] int64_t as_signed(uint64_t number) const {
    return bits.itemsize() == 4 ? static_cast<int32_t>(number) : static_cast<int64_t>(number);
  }
  Unsigned operator+(const Unsigned& other) const { return {bits.add(other.bits)}; }
  Unsigned operator^(const Unsigned& other) const { return {bits.bitwise_xor(other.bits)}; }
  Unsigned operator+(uint64_t number) const { return {bits.add(as_signed(number))}; }
  Unsigned operator*(uint64_t number) const { return {bits.mul(as_signed(number))}; }
  Unsigned operator>>(int shift) const {
    return {bits.bitwise_right_shift(shift).bitwise_and_((int64_t{1} << (8 * bits.itemsize() - shift)) - 1)};
  }
};

// Those of `count` elements. `keys` is [trials, 1].
at::Tensor draws_of(const Unsigned& keys, int64_t count) {
  const Unsigned indices{at::arange(count, keys.bits.options()).to(at::kInt)};
  return dropout_hash(indices, {keys.bits.to(at::kInt)}, {(keys >> 32).bits.to(at::kInt)}).bits;
}

Unsigned keys_of_site(const PassKeys& keys, int64_t site) {
  const Unsigned seeds{keys.seeds.unsqueeze(1)}, steps{keys.steps.unsqueeze(1)};
  return absorb(absorb(absorb(absorb(seeds * 0, seeds), steps), keys.stream), site);
}

constexpr float kDrawToUniform = 0x1p-24F;

// On a CPU the calls of ATen would take far longer than the few numbers that are usual.
at::Tensor uniform_on_host(std::span<const uint64_t> keys, int64_t count) {
  at::Tensor all = at::empty({std::ssize(keys), count}, at::kFloat);
  for (float* next = all.data_ptr<float>(); const uint64_t key : keys) {
    for (int64_t i = 0; i < count; ++i) *next++ = static_cast<float>(dropout_draw(key, i)) * kDrawToUniform;
  }
  return all;
}

TrialNumbers of_each(std::vector<double> rates, const auto& function) {
  std::ranges::transform(rates, rates.begin(), function);
  return TrialNumbers(std::move(rates));
}

}  // namespace

at::Tensor dropout_factors(uint64_t key, double rate, at::IntArrayRef sizes, const at::TensorOptions& options) {
  const Unsigned keys{at::full({1}, static_cast<int64_t>(key), options.dtype(at::kLong))};
  const at::Tensor kept = draws_of(keys, c10::multiply_integers(sizes)).ge(int64_t{dropout_threshold(rate)});
  return kept.to(options).mul_(dropout_scale(rate)).view(sizes);
}

DropoutDraw dropout_draw_in_aten(const std::vector<double>& rates, int64_t site) {
  return [site, thresholds = of_each(rates, dropout_threshold), scales = of_each(rates, dropout_scale)](
             const PassKeys& keys, at::IntArrayRef sizes, const at::TensorOptions& options) {
    const at::Tensor least = thresholds.as(options.dtype(at::kInt)).unsqueeze(1);
    const at::Tensor kept = draws_of(keys_of_site(keys, site), c10::multiply_integers(sizes)).ge(least).to(options);
    return kept.mul_(scales.like(kept)).view(with_trials(kept.size(0), sizes));
  };
}

at::Tensor uniform_draws(uint64_t key, at::IntArrayRef sizes, c10::Device device) {
  return uniform_on_host({&key, 1}, c10::multiply_integers(sizes)).view(sizes).to(device);
}

at::Tensor uniform_draws(const PassKeys& keys, int64_t site, at::IntArrayRef sizes) {
  const int64_t count = c10::multiply_integers(sizes);
  const std::vector<int64_t> all = with_trials(std::ssize(keys.on_host), sizes);
  if (!keys.seeds.is_cpu())
    return draws_of(keys_of_site(keys, site), count).to(at::kFloat).mul_(kDrawToUniform).view(all);
  std::vector<uint64_t> at_site = keys.on_host;
  for (uint64_t& key : at_site) key = site_key(key, site);
  return uniform_on_host(at_site, count).view(all);
}

void with_generator(c10::Device device, uint64_t seed, const std::function<void()>& draw) {
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const at::Tensor before = generator.get_state();
  const auto restore = c10::make_scope_exit([&] { generator.set_state(before); });
  generator.set_current_seed(seed);
  draw();
}

}  // namespace hfta::fused
