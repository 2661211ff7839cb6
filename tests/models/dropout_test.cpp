#include <ATen/Context.h>
#include <ATen/ops/alpha_dropout.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/feature_alpha_dropout.h>
#include <ATen/ops/feature_dropout.h>
#include <ATen/ops/full.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "fused/capture/hook.h"
#include "tests/models/rule_case.h"

// Fused and solo trials both take their masks from the hook, so the hook is also compared with LibTorch's own dropout.
namespace hfta::fused::test {
namespace {

using Dropouts = RuleTest;
HFTA_ON_EACH_DEVICE(Dropouts);

using Dropout = at::Tensor (*)(const at::Tensor& x, double rate, bool training);

template <at::Tensor& (*kInPlace)(at::Tensor&, double, bool)>
at::Tensor on_a_copy(const at::Tensor& x, double rate, bool training) {
  at::Tensor copy = x.clone();
  kInPlace(copy, rate, training);
  return copy;
}

struct DropoutKind {
  Dropout apply;
  bool whole_channels;
};

const std::vector<DropoutKind> kDropoutKinds = {
    {at::feature_dropout, true},       {on_a_copy<at::feature_dropout_>, true},
    {at::alpha_dropout, false},        {on_a_copy<at::alpha_dropout_>, false},
    {at::feature_alpha_dropout, true}, {on_a_copy<at::feature_alpha_dropout_>, true}};

template <typename Function>
at::Tensor hooked(const Function& function) {
  const Hook hook(5);
  return function();
}

TEST_P(Dropouts, EveryKindTakesARatePerTrial) {
  for_random_cases(6, [&] {
    for (const DropoutKind& kind : kDropoutKinds) {
      const Sizes sizes = draw_sizes(draw(2, 4), 2, 5);
      const double step = flip() ? 0.5 : 0.2;  // From a rate of 0, and up to one of 1.
      expect_rule("dropout", {any(sizes), trained(sizes)},
                  [=](const Inputs& in) { return kind.apply(in[0], step * in.trial, in.training).mul(in[1]); });
    }
  });
}

TEST_P(Dropouts, AttentionTakesARatePerTrial) {
  for_random_cases(24, [&] {
    const int64_t rows = draw(1, 3), heads = draw(1, 2), queries = draw(1, 5), keys = draw(2, 5), size = draw(1, 4);
    const int64_t masking = draw(0, 3), queries_per_head = draw(1, 2);
    const Operand key = any({rows, heads, keys, size}), mask = any({rows, 1, flip() ? queries : 1, keys});
    expect_rule(
        "dropout", {trained({rows, heads * queries_per_head, queries, size}), key, key, mask}, [=](const Inputs& in) {
          std::optional<at::Tensor> given;
          if (masking < 2) given = masking == 0 ? in[3].gt(-0.5) : in[3];
          return at::scaled_dot_product_attention(in[0], in[1], in[2], given, in.training ? 0.1 + 0.3 * in.trial : 0,
                                                  masking == 2, std::nullopt, queries_per_head > 1);
        });
  });
}

TEST(HookedDropout, GivesLibTorchsTwoValuesAsOften) {
  at::manual_seed(1);
  const at::Tensor x = at::full({100, 100, 3}, 0.8, at::kDouble);
  for (const DropoutKind& kind : kDropoutKinds) {
    for (const double rate : {0.0, 0.3, 1.0}) {
      SCOPED_TRACE(c10::str("kind ", &kind - kDropoutKinds.data(), " at ", rate));
      const at::Tensor got = hooked([&] { return kind.apply(x, rate, true); }), wanted = kind.apply(x, rate, true);
      EXPECT_NEAR(got.min().item<double>(), wanted.min().item<double>(), 1e-12);
      EXPECT_NEAR(got.max().item<double>(), wanted.max().item<double>(), 1e-12);
      if (rate != 0.3) continue;
      const at::Tensor dropped = got.eq(got.min());
      EXPECT_EQ(got.ne(got.max()).sum().item<int64_t>(), dropped.sum().item<int64_t>());
      EXPECT_NEAR(dropped.mean(at::kDouble).item<double>(), rate, 0.02);  // Four standard errors.
      EXPECT_EQ(dropped.select(2, 0).equal(dropped.select(2, 2)), kind.whole_channels);
    }
  }
}

TEST(HookedDropout, DropsSomeOfLibTorchsAttentionWeightsAndScalesTheRest) {
  at::manual_seed(1);
  const at::Tensor query = at::randn({9, 4, 20, 3}, at::kDouble), key = at::randn({9, 2, 30, 3}, at::kDouble);
  const at::Tensor value = at::eye(30, at::kDouble).expand({9, 2, 30, 30});  // So the result is the weights.
  const at::Tensor visible = at::rand({9, 1, 20, 30}).gt(0.3);
  visible.select(2, 7).fill_(false);
  const at::Tensor bias = at::randn({9, 1, 20, 30}, at::kDouble).masked_fill(visible.logical_not(), -INFINITY);
  for (int masking = 0; masking < 4; ++masking) {
    SCOPED_TRACE(masking);
    const auto attend = [&](double rate) {
      const auto mask = masking < 2 ? std::optional(masking == 0 ? visible : bias) : std::nullopt;
      const auto scale = masking % 2 == 0 ? std::optional(0.4) : std::nullopt;
      return at::scaled_dot_product_attention(query, key, value, mask, rate, masking == 2, scale, true);
    };
    const at::Tensor got = hooked([&] { return attend(0.25); }), whole = attend(0);
    EXPECT_LE(got.mul(0.75).sub(whole.mul(got.ne(0))).abs().max().item<double>(), 1e-14);
    EXPECT_NEAR(got.ne(0).sum().item<double>() / whole.ne(0).sum().item<double>(), 0.75, 0.02);
  }
}

}  // namespace
}  // namespace hfta::fused::test
