// The lane kernels against ATen in double precision, on every instruction set that this machine runs.
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <gtest/gtest.h>

#include "fused/core/random.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cpu/kernels/elementwise.h"
#include "tests/fused/cpu/kernels/every_target.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

using cpu::test::EveryTarget;

TEST_P(EveryTarget, ActivationsAreAccurateOverTheWholeRangeAndKeepNaNs) {
  using Kind = cpu::Activation::Kind;
  const std::vector<std::pair<Kind, at::Tensor (*)(const at::Tensor&)>> cases = {
      {Kind::kRelu, [](const at::Tensor& x) { return x.relu(); }},
      {Kind::kLeakyRelu, [](const at::Tensor& x) { return at::leaky_relu(x, 0.25); }},
      {Kind::kElu, [](const at::Tensor& x) { return at::elu(x, 0.25); }},
      {Kind::kGelu, [](const at::Tensor& x) { return at::gelu(x); }},
      {Kind::kSilu, [](const at::Tensor& x) { return at::silu(x); }},
      {Kind::kTanh, [](const at::Tensor& x) { return x.tanh(); }},
      {Kind::kSigmoid, [](const at::Tensor& x) { return x.sigmoid(); }}};
  const at::Tensor x = at::linspace(-40, 40, 16000).sinh();  // Dense near zero, and out to 1e17.
  x[1] = NAN;
  x[2] = 0;
  for (const auto& [kind, function] : cases) {
    SCOPED_TRACE(static_cast<int>(kind));
    cpu::Activation activation{kind};
    activation.slope.fill(0.25);
    const at::Tensor y = x.clone(), dx = x.clone().fill_(1);
    cpu::activate(cpu::Simd(), activation, x.data_ptr<float>(), y.data_ptr<float>(), x.numel() / cpu::Simd().lanes());
    cpu::activate_backward(cpu::Simd(), activation, x.data_ptr<float>(), y.data_ptr<float>(), dx.data_ptr<float>(),
                           dx.data_ptr<float>(), x.numel() / cpu::Simd().lanes());
    const at::Tensor exact = x.to(at::kDouble).requires_grad_();
    const at::Tensor wanted = function(exact);
    wanted.backward(at::ones_like(wanted));
    EXPECT_TRUE(y.to(at::kDouble).allclose(wanted, 1e-6, 1e-6, /*equal_nan=*/true));
    EXPECT_TRUE(dx.to(at::kDouble).slice(0, 2).allclose(exact.grad().slice(0, 2), 1e-6, 2e-6));
  }
}

TEST_P(EveryTarget, WholeStepsMatchTorchOptim) {
  for (const OptimizerKind kind :
       {OptimizerKind::kSgd, OptimizerKind::kAdamW, OptimizerKind::kRmsprop, OptimizerKind::kAdadelta}) {
    std::vector<Recipe> recipes;
    for (int64_t trial = 0; trial < 6; ++trial) {
      recipes.push_back(
          mlp_recipe(trial, kind, {.width = 10, .dropout = 0.1 * static_cast<double>(trial)}, at::kFloat, 0.1));
    }
    recipes.back().optimizers[0].clip_norm = 0.1;
    Sweep sweep(recipes, {.kernels = "lanes"});
    ASSERT_EQ(sweep.plans[0].backend, "lanes") << sweep.plans[0].reason;
    expect_same_as_alone(sweep, 3);
  }
}

// Seeded, so it either always passes or always fails. The bounds are five standard deviations.
TEST(Dropout, KeepsItsShareWithNoPattern) {
  constexpr int64_t kCount = 200003;
  const std::vector<uint64_t> keys = {site_key(pass_key(0, 0, 0), 0), site_key(pass_key(1, 0, 0), 0),
                                      site_key(pass_key(0, 1, 0), 0), site_key(pass_key(0, 0, 1), 0),
                                      site_key(pass_key(0, 0, 0), 1)};
  std::vector<at::Tensor> by_key;
  for (const uint64_t key : keys) by_key.push_back(dropout_factors(key, 0.3, {kCount}, at::kDouble));
  const at::Tensor factors = at::stack(by_key);
  EXPECT_DOUBLE_EQ(factors.max().item<double>(), 1 / 0.7);
  const at::Tensor scores = ((factors > 0).to(at::kDouble) - 0.7) / std::sqrt(0.7 * 0.3);
  const double bound = 5 / std::sqrt(kCount);
  EXPECT_LE(scores.mean(1).abs().max().item<double>(), bound);
  EXPECT_LE((scores.mm(scores.t()) / kCount).triu(1).abs().max().item<double>(), bound);
  for (const int64_t lag : {1, 2, 3, 8, 64, 256, 65536}) {
    EXPECT_LE((scores * scores.roll(lag, 1)).mean(1).abs().max().item<double>(), bound) << "lag " << lag;
  }
}

}  // namespace
}  // namespace hfta::fused::test
