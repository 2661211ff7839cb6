#include "fused/core/random.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/util/ScopeExit.h>

#include <mutex>
#include <type_traits>

#include "fused/core/shapes.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cuda/kernels/dropout.h"
#include "fused/cuda/launch.h"

namespace hfta::fused {
namespace {

template <typename T>
void write_factors(c10::Device device, const cuda::DropoutFactors<T>& kernel) {
  if constexpr (std::is_same_v<T, float>) {
    if (device.is_cpu()) {
      for (int64_t trial = 0; trial < kernel.trials; ++trial) {
        cpu::write_dropout_factors(kernel.key_of(trial), kernel.rate_of(trial), kernel.factors + trial * kernel.count,
                                   kernel.count);
      }
      return;
    }
  }
  cuda::launch(device, kernel);
}

// `fill` gives the kernel its keys and rates.
template <typename Fill>
at::Tensor draw_factors(int64_t trials, at::IntArrayRef sizes, const at::TensorOptions& options, const Fill& fill) {
  const auto draw = [&]<typename T>(T /*type*/) {
    const at::Tensor factors = at::empty(with_trials(trials, sizes), options.dtype(c10::CppTypeToScalarType<T>()));
    cuda::DropoutFactors<T> kernel{factors.data_ptr<T>(), trials, c10::multiply_integers(sizes)};
    fill(kernel);
    write_factors(factors.device(), kernel);
    return factors.to(options);
  };
  return options.dtype() == at::kDouble ? draw(0.0) : draw(0.0F);
}

}  // namespace

at::Tensor dropout_factors(uint64_t key, double rate, at::IntArrayRef sizes, const at::TensorOptions& options) {
  return draw_factors(1, sizes, options, [&](auto& kernel) {
    kernel.given_key = key;
    kernel.given_rate = rate;
  })[0];
}

at::Tensor dropout_factors(const PassKeys& keys, int64_t site, const at::Tensor& rates, at::IntArrayRef sizes,
                           const at::TensorOptions& options) {
  if (options.device() != keys.seeds.device()) {
    return dropout_factors(keys, site, rates, sizes, options.device(keys.seeds.device())).to(options);
  }
  return draw_factors(rates.numel(), sizes, options, [&](auto& kernel) {
    kernel.seeds = static_cast<const uint64_t*>(keys.seeds.const_data_ptr());
    kernel.steps = keys.steps.const_data_ptr<int64_t>();
    kernel.rates = rates.const_data_ptr<double>();
    kernel.stream = keys.stream;
    kernel.site = site;
  });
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
