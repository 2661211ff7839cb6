// Random pointwise expressions and their gradients, beside LibTorch's.
#include <ATen/ops/celu.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/mish.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/rsub.h>
#include <ATen/ops/selu.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/where.h>

#include "tests/models/rule_case.h"

namespace hfta::fused::test {
namespace {

using X = const at::Tensor&;
// Of two tensors, and a positive number in which the trials differ. Each stays inside its operators' domains.
using Function = at::Tensor (*)(X a, X b, double number);

at::Tensor above_zero(X x) { return x.square().add(0.5); }

const std::vector<std::pair<const char*, Function>> kSmooth = {
    {"add.Tensor", [](X a, X b, double n) { return a.add(b, n); }},
    {"sub.Tensor", [](X a, X b, double) { return a - b; }},
    {"rsub.Scalar", [](X a, X, double n) { return at::rsub(a, n); }},
    {"mul.Tensor", [](X a, X b, double) { return a * b; }},
    {"div.Tensor", [](X a, X b, double) { return a / above_zero(b); }},
    {"pow.Tensor_Scalar", [](X a, X, double n) { return above_zero(a).pow(n); }},
    {"pow.Tensor_Scalar", [](X a, X, double) { return a.pow(3); }},
    {"pow.Tensor_Tensor", [](X a, X b, double) { return above_zero(a).pow(b.tanh()); }},
    {"addcmul", [](X a, X b, double n) { return a.addcmul(a, b, n); }},
    {"addcdiv", [](X a, X b, double) { return a.addcdiv(b, above_zero(a)); }},
    {"lerp.Scalar", [](X a, X b, double n) { return a.lerp(b, n); }},
    {"neg", [](X a, X, double) { return -a; }},
    {"sqrt", [](X a, X, double) { return above_zero(a).sqrt(); }},
    {"rsqrt", [](X a, X, double) { return above_zero(a).rsqrt(); }},
    {"reciprocal", [](X a, X, double) { return above_zero(a).reciprocal(); }},
    {"exp", [](X a, X, double) { return a.sin().exp(); }},
    {"expm1", [](X a, X, double) { return a.cos().expm1(); }},
    {"log", [](X a, X, double) { return above_zero(a).log(); }},
    {"log2", [](X a, X, double) { return above_zero(a).log2(); }},
    {"log10", [](X a, X, double) { return above_zero(a).log10(); }},
    {"log1p", [](X a, X, double) { return a.square().log1p(); }},
    {"erf", [](X a, X, double) { return a.erf(); }},
    {"tanh", [](X a, X, double) { return a.tanh(); }},
    {"sigmoid", [](X a, X, double) { return a.sigmoid(); }},
    {"gelu", [](X a, X, double) { return at::gelu(a); }},
    {"gelu", [](X a, X, double) { return at::gelu(a, "tanh"); }},
    {"silu", [](X a, X, double) { return at::silu(a); }},
    {"mish", [](X a, X, double) { return at::mish(a); }},
    {"softplus", [](X a, X, double n) { return at::softplus(a, n); }},
    {"log_sigmoid", [](X a, X, double) { return at::log_sigmoid(a); }},
    {"mul.Tensor", [](X a, X b, double) { return a * b.detach(); }},
};

const std::vector<std::pair<const char*, Function>> kWithCorners = {
    {"abs", [](X a, X, double) { return a.abs(); }},
    {"sign", [](X a, X b, double) { return a * b.sign(); }},
    {"floor", [](X a, X, double) { return a + a.floor(); }},
    {"ceil", [](X a, X, double) { return a + a.ceil(); }},
    {"round", [](X a, X, double) { return a + a.round(); }},
    {"maximum", [](X a, X b, double) { return a.maximum(b); }},
    {"minimum", [](X a, X b, double) { return a.minimum(b); }},
    {"clamp", [](X a, X, double n) { return a.clamp(-n, 1); }},
    {"clamp", [](X a, X, double n) { return a.clamp({}, n); }},
    {"clamp_min", [](X a, X, double) { return a.clamp_min(0); }},
    {"where.self", [](X a, X b, double) { return at::where(a.ge(b), a, b * 2); }},
    {"where.ScalarOther", [](X a, X b, double n) { return at::where(b.ne(1).__and__(b.lt(n)), a, n); }},
    {"masked_fill.Scalar", [](X a, X b, double n) { return a.masked_fill(b.le(0).__or__(b.eq(1)).logical_not(), n); }},
    {"gt.Scalar", [](X a, X b, double n) { return a * b.gt(n).to(a.dtype()); }},
    {"relu", [](X a, X, double) { return a.relu(); }},
    {"hardtanh", [](X a, X, double n) { return at::hardtanh(a, -1, n); }},
    {"leaky_relu", [](X a, X, double n) { return at::leaky_relu(a, n); }},
    {"elu", [](X a, X, double n) { return at::elu(a, n, 2, 0.5); }},
    {"celu", [](X a, X, double n) { return at::celu(a, n); }},
    {"selu", [](X a, X, double) { return at::selu(a); }},
    {"hardsigmoid", [](X a, X, double) { return at::hardsigmoid(a * 2); }},
    {"hardswish", [](X a, X, double) { return at::hardswish(a); }},
};

class LaneExpressions : public RuleTest {
 protected:
  LaneExpressions() { rule_ = Rule::kKernel; }

  Sizes fewer(Sizes sizes) {
    sizes.erase(sizes.begin(), sizes.begin() + draw(0, 1));
    for (int64_t& size : sizes) size = draw(0, 2) == 0 ? 1 : size;
    return sizes;
  }
};
INSTANTIATE_TEST_SUITE_P(, LaneExpressions, testing::Values(c10::kCPU), [](const auto&) { return "Cpu"; });

TEST_P(LaneExpressions, EachOperatorAloneAndInAChain) {
  for_random_cases(2, [&] {
    const Sizes sizes = draw_sizes(2, 3, 30);
    for (const auto* table : {&kSmooth, &kWithCorners}) {
      for (const auto& [name, function] : *table) {
        SCOPED_TRACE(name);
        expect_rule(name, {trained(sizes), any(fewer(sizes))}, [function](const Inputs& in) {
          return function(in[0], in[1], 0.5 + 0.5 * in.trial).flatten() +
                 function(in[0] * 2, in[1], 1).neg().flatten() * 0.25;
        });
      }
    }
  });
}

// The inputs lie exactly on the corners, whatever training does to the weights.
TEST_P(LaneExpressions, CornersHaveLibTorchsGradients) {
  const Operand halves{Operand::kShared, [] { return at::randint(-4, 5, {9, 8}, at::kFloat) / 2; }};
  for (const auto& [name, function] : kWithCorners) {
    SCOPED_TRACE(name);
    expect_rule(name, {trained({9, 8}), trained({9, 8}), halves, halves}, [function](const Inputs& in) {
      return function(in[0] - in[0].detach() + in[2], in[1] - in[1].detach() + in[3], 0.5 + 0.5 * in.trial) + 1;
    });
  }
}

// Later steps read any earlier results, so chains branch, meet again and broadcast. Some span several blocks.
TEST_P(LaneExpressions, RandomGraphs) {
  for_random_cases(60, [&] {
    const Sizes sizes = draw_sizes(draw(1, 3), 1, 11);
    std::vector<std::tuple<Function, int64_t, int64_t>> steps;
    for (int64_t known = 3, end = draw(5, 12); known < end; ++known) {
      const auto& table = known == 3 && flip() ? kWithCorners : kSmooth;  // Rounding would tip a later corner.
      steps.emplace_back(table[draw(0, std::ssize(table) - 1)].second, known == 3 ? 0 : known - 1, draw(1, known - 1));
    }
    expect_rule("", {trained(flip() ? sizes : fewer(sizes)), any(fewer(sizes)), any(sizes)}, [steps](const Inputs& in) {
      std::vector<at::Tensor> values = in.operands;
      for (const auto& [function, a, b] : steps)
        values.push_back((function(values[a], values[b], 0.5 + 0.25 * in.trial) * 0.5).tanh() * 2);
      return values.back() + values[values.size() / 2] + values[0];
    });
  });
}

TEST_P(LaneExpressions, FarInputsKeepFiniteGradients) {
  expect_rule("softplus", {trained({50})}, [](const Inputs& in) {
    const at::Tensor far = in[0] * 300;
    return (at::softplus(far) + at::mish(far) + at::log_sigmoid(far) + at::elu(far) + at::gelu(far, "tanh")) / 300 +
           far.abs().neg().exp() + far.tanh();
  });
}

}  // namespace
}  // namespace hfta::fused::test
