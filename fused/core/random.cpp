#include "fused/core/random.h"

#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <mutex>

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

// Whether each of `count` elements is kept. `keys` and `thresholds` are [trials, 1].
template <typename Thresholds>
at::Tensor is_kept(const Unsigned& keys, const Thresholds& thresholds, int64_t count) {
  const Unsigned indices{at::arange(count, keys.bits.options()).to(at::kInt)};
  return dropout_hash(indices, {keys.bits.to(at::kInt)}, {(keys >> 32).bits.to(at::kInt)}).bits.ge(thresholds);
}

TrialNumbers of_each(std::vector<double> rates, const auto& function) {
  std::ranges::transform(rates, rates.begin(), function);
  return TrialNumbers(std::move(rates));
}

}  // namespace

at::Tensor dropout_factors(uint64_t key, double rate, at::IntArrayRef sizes, const at::TensorOptions& options) {
  const Unsigned keys{at::full({1}, static_cast<int64_t>(key), options.dtype(at::kLong))};
  const at::Tensor kept = is_kept(keys, int64_t{dropout_threshold(rate)}, c10::multiply_integers(sizes));
  return kept.to(options).mul_(dropout_scale(rate)).view(sizes);
}

DropoutDraw dropout_draw_in_aten(const std::vector<double>& rates, int64_t site) {
  return [site, thresholds = of_each(rates, dropout_threshold), scales = of_each(rates, dropout_scale)](
             const PassKeys& keys, at::IntArrayRef sizes, const at::TensorOptions& options) {
    const Unsigned seeds{keys.seeds.unsqueeze(1)}, steps{keys.steps.unsqueeze(1)};
    const Unsigned pass = absorb(absorb(absorb(seeds * 0, seeds), steps), keys.stream);
    const at::Tensor least = thresholds.as(options.dtype(at::kInt)).unsqueeze(1);
    const at::Tensor kept = is_kept(absorb(pass, site), least, c10::multiply_integers(sizes)).to(options);
    return kept.mul_(scales.like(kept)).view(with_trials(kept.size(0), sizes));
  };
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
