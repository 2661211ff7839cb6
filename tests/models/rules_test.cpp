#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/adaptive_avg_pool3d.h>
#include <ATen/ops/adaptive_max_pool1d.h>
#include <ATen/ops/adaptive_max_pool2d.h>
#include <ATen/ops/adaptive_max_pool3d.h>
#include <ATen/ops/avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool3d.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv3d.h>
#include <ATen/ops/conv_transpose1d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/conv_transpose3d.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/max_pool1d.h>
#include <ATen/ops/max_pool1d_with_indices.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool3d.h>
#include <ATen/ops/max_pool3d_with_indices.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/nll_loss.h>
#include <ATen/ops/nll_loss_nd.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/smooth_l1_loss.h>

#include <map>

#include "tests/models/rule_case.h"

namespace hfta::fused::test {
namespace {

using Rules = RuleTest;
HFTA_ON_EACH_DEVICE(Rules);

// For cases in which the other operands may all be shared, or absent.
Operand trained_unless(bool has_other, Operand operand) {
  if (!has_other) operand.role = Operand::kTrained;
  return operand;
}

bool is_trained(const Operand& operand) { return operand.role == Operand::kTrained; }

Operand positive(Operand::Role role, const Sizes& sizes) {
  return {role, [=] { return at::rand(sizes).add(0.5); }};
}

TEST_P(Rules, Convolutions) {
  for_random_cases(60, [&] {
    const int64_t axes = draw(1, 3), groups = draw(1, 3), inputs = draw(1, 3), outputs = draw(1, 3);
    const Sizes kernel = draw_sizes(axes, 1, 3), stride = draw_sizes(axes, 1, 2), padding = draw_sizes(axes, 0, 1);
    const Sizes dilation = draw_sizes(axes, 1, 2);
    const int64_t spelling = draw(0, 3);
    const Operand x = any(Sizes{draw(1, 3), groups * inputs} + draw_sizes(axes, 5, 7));
    const Operand weight = trained_unless(is_trained(x), any(Sizes{groups * outputs, inputs} + kernel));
    const std::string name = c10::str("conv", axes, "d");
    const std::string op = spelling == 0 ? "convolution" : spelling == 1 ? name + ".padding" : name;
    expect_rule(op, {x, weight, maybe({groups * outputs})}, [=](const Inputs& in) {
      const auto convolve = [&](const Sizes& step, const auto& pad) {
        if (axes == 1) return at::conv1d(in[0], in[1], in[2], step, pad, dilation, groups);
        if (axes == 2) return at::conv2d(in[0], in[1], in[2], step, pad, dilation, groups);
        return at::conv3d(in[0], in[1], in[2], step, pad, dilation, groups);
      };
      if (spelling > 0) return spelling == 1 ? convolve(Sizes(axes, 1), "same") : convolve(stride, padding);
      return at::convolution(in[0], in[1], in[2], stride, padding, dilation, false, Sizes(axes), groups);
    });
  });
  for (const char* op : {"convolution", "conv1d", "conv2d", "conv3d", "conv2d.padding"}) expect_lanes_ran(op, 2);
}

TEST_P(Rules, TransposedConvolutions) {
  for_random_cases(40, [&] {
    const int64_t axes = draw(1, 3), groups = draw(1, 3), inputs = draw(1, 3), outputs = draw(1, 3);
    const Sizes kernel = draw_sizes(axes, 1, 3), stride = draw_sizes(axes, 2, 3), padding = draw_sizes(axes, 0, 1);
    const Sizes dilation = draw_sizes(axes, 1, 2), extra = draw_sizes(axes, 0, 1);
    const bool general = draw(0, 2) == 0;
    const Operand x = any(Sizes{draw(1, 3), groups * inputs} + draw_sizes(axes, 2, 4));
    const Operand weight = trained_unless(is_trained(x), any(Sizes{groups * inputs, outputs} + kernel));
    const std::string op = general ? "convolution" : c10::str("conv_transpose", axes, axes == 1 ? "d" : "d.input");
    expect_rule(op, {x, weight, maybe({groups * outputs})}, [=](const Inputs& in) {
      if (general) return at::convolution(in[0], in[1], in[2], stride, padding, dilation, true, extra, groups);
      const auto convolve = axes == 1 ? at::conv_transpose1d : axes == 2 ? at::conv_transpose2d : at::conv_transpose3d;
      return convolve(in[0], in[1], in[2], stride, padding, extra, groups, dilation);
    });
  });
  for (const char* op : {"convolution", "conv_transpose1d", "conv_transpose2d.input"}) expect_lanes_ran(op, 2);
}

TEST_P(Rules, AConvolutionOrPoolOfOneImageWithNoRowsIsLeftToLibTorch) {
  expect_rule("", {trained({2, 6, 5}), trained({4, 2, 3, 3})}, [](const Inputs& in) {
    return at::max_pool2d(at::conv2d(in[0], in[1], {}, {1, 1}, Sizes{1, 1}, {1, 1}), {2, 2});
  });
}

TEST_P(Rules, Pools) {
  using Pool = std::function<at::Tensor(const at::Tensor& x, const Sizes& size, const Sizes& stride)>;
  const auto both = [](const auto& result) { return std::get<0>(result).mul(std::get<1>(result).add(1)); };
  const std::map<std::string, Pool> pools = {
      {"max_pool1d", [](auto& x, auto& k, auto& s) { return at::max_pool1d(x, k, s, 1); }},
      {"max_pool2d", [](auto& x, auto& k, auto& s) { return at::max_pool2d(x, k, s, 1, 1, true); }},
      {"max_pool3d", [](auto& x, auto& k, auto& s) { return at::max_pool3d(x, k, s); }},
      {"max_pool1d_with_indices",
       [=](auto& x, auto& k, auto& s) { return both(at::max_pool1d_with_indices(x, k, s)); }},
      {"max_pool2d_with_indices",
       [=](auto& x, auto& k, auto& s) { return both(at::max_pool2d_with_indices(x, k, s)); }},
      {"max_pool3d_with_indices",
       [=](auto& x, auto& k, auto& s) { return both(at::max_pool3d_with_indices(x, k, s)); }},
      {"avg_pool1d", [](auto& x, auto& k, auto& s) { return at::avg_pool1d(x, k, s, 1); }},
      {"avg_pool2d", [](auto& x, auto& k, auto& s) { return at::avg_pool2d(x, k, s, 1, true, false); }},
      {"avg_pool3d", [](auto& x, auto& k, auto& s) { return at::avg_pool3d(x, k, s); }},
      {"adaptive_avg_pool1d", [](auto& x, auto&, auto& s) { return at::adaptive_avg_pool1d(x, s); }},
      {"adaptive_avg_pool2d", [](auto& x, auto&, auto& s) { return at::adaptive_avg_pool2d(x, s); }},
      {"adaptive_avg_pool3d", [](auto& x, auto&, auto& s) { return at::adaptive_avg_pool3d(x, s); }},
      {"adaptive_max_pool1d", [=](auto& x, auto&, auto& s) { return both(at::adaptive_max_pool1d(x, s)); }},
      {"adaptive_max_pool2d", [=](auto& x, auto&, auto& s) { return both(at::adaptive_max_pool2d(x, s)); }},
      {"adaptive_max_pool3d", [=](auto& x, auto&, auto& s) { return both(at::adaptive_max_pool3d(x, s)); }}};
  for_random_cases(4, [&] {
    for (const auto& [name, pool] : pools) {
      SCOPED_TRACE(name);
      const int64_t axes = name.find("1d") != std::string::npos ? 1 : name.find("2d") != std::string::npos ? 2 : 3;
      const Sizes size = draw_sizes(axes, 2, 3), stride = draw_sizes(axes, 1, 3), leading = draw_sizes(2, 1, 4);
      expect_rule(name, {trained(leading + draw_sizes(axes, 4, 7))},
                  [&, &apply = pool](const Inputs& in) { return apply(in[0], size, stride); });
    }
  });
  for (const char* op : {"max_pool1d", "max_pool2d", "avg_pool2d", "avg_pool3d", "adaptive_avg_pool2d"})
    expect_lanes_ran(op, 4);
}

TEST_P(Rules, BatchNorm) {
  for_random_cases(80, [&] {
    const Sizes channels = {draw(1, 4)}, rows = {draw(4, 6)};
    const Operand x = any(rows + channels + draw_sizes(draw(0, 3), 1, 3));
    const Operand weight = is_trained(x) ? maybe(channels) : trained(channels);
    const bool tracks = draw(0, 4) > 0, frozen = tracks && draw(0, 4) == 0;
    const Operand statistic = tracks ? positive(Operand::kBuffer, channels) : Operand();
    const double momentum_step = flip() ? 0.3 : 0, eps_step = flip() ? 0.05 : 0;
    // On a GPU, LibTorch's own backward pass needs a weight wherever there is a bias.
    const Operand bias = weight.make || device().is_cpu() ? maybe(channels) : Operand();
    expect_rule("batch_norm", {x, weight, bias, statistic, statistic}, [=](const Inputs& in) {
      return at::batch_norm(in[0], in[1], in[2], in[3], in[4], !tracks || (in.training && !frozen),
                            0.1 + momentum_step * in.trial, 1e-2 + eps_step * in.trial, /*cudnn_enabled=*/true);
    });
  });
  expect_lanes_ran("batch_norm", 80);
}

TEST_P(Rules, GroupNorm) {
  for_random_cases(40, [&] {
    const int64_t groups = draw(1, 3);
    const Sizes channels = {groups * draw(3, 4)}, rows = {draw(1, 4)};
    const Operand x = any(rows + channels + draw_sizes(draw(0, 2), 1, 3));
    const Operand weight = is_trained(x) ? maybe(channels) : trained(channels);
    const double eps_step = flip() ? 0.05 : 0;
    // LibTorch's own backward pass needs a weight wherever there is a bias.
    expect_rule("group_norm", {x, weight, weight.make ? maybe(channels) : Operand()}, [=](const Inputs& in) {
      return at::group_norm(in[0], groups, in[1], in[2], 1e-2 + eps_step * in.trial);
    });
  });
  expect_lanes_ran("group_norm", 40);
}

TEST_P(Rules, LayerNorm) {
  for_random_cases(40, [&] {
    const Sizes normalised = draw_sizes(draw(1, 2), 3, 5);
    const Operand x = any(draw_sizes(draw(0, 2), 1, 4) + normalised);
    const Operand weight = is_trained(x) ? maybe(normalised) : trained(normalised);
    const double eps_step = flip() ? 0.05 : 0;
    expect_rule("layer_norm", {x, weight, maybe(normalised)}, [=](const Inputs& in) {
      return at::layer_norm(in[0], normalised, in[1], in[2], 1e-2 + eps_step * in.trial);
    });
  });
  expect_lanes_ran("layer_norm", 40);
}

TEST_P(Rules, Embedding) {
  for_random_cases(50, [&] {
    const int64_t words = draw(2, 5), padding = flip() ? draw(0, words - 1) : -1;
    const Sizes sizes = draw_sizes(draw(0, 3), 1, 4);
    const at::ScalarType type = flip() ? at::kLong : at::kInt;
    const Operand tokens{flip() ? Operand::kShared : Operand::kBuffer, [=] { return at::randint(words, sizes, type); }};
    const bool by_frequency = flip();
    expect_rule("embedding", {trained({words, draw(1, 5)}), tokens},
                [=](const Inputs& in) { return at::embedding(in[0], in[1], padding, by_frequency); });
  });
  expect_lanes_ran("embedding", 8);
}

TEST_P(Rules, Attention) {
  for_random_cases(100, [&] {
    const Sizes leading = draw_sizes(draw(0, 3), 1, 3);
    const int64_t queries = draw(1, 5), keys = draw(2, 5), size = draw(1, 4), masking = draw(0, 3);
    const bool shares_heads = leading.size() == 2 && flip();
    const Sizes query_leading = shares_heads ? Sizes{leading[0], 2 * leading[1]} : leading;
    const Operand query = any(query_leading + Sizes{queries, size}), key = any(leading + Sizes{keys, size});
    const Operand value = trained_unless(is_trained(query), any(leading + Sizes{keys, flip() ? size : size + 1}));

    Sizes mask_sizes = query_leading + Sizes{queries, keys};  // It may lack axes, or broadcast along them.
    mask_sizes.erase(mask_sizes.begin(), mask_sizes.begin() + draw(0, std::ssize(leading)));
    for (size_t axis = 0; axis + 1 < mask_sizes.size(); ++axis) mask_sizes[axis] = flip() ? mask_sizes[axis] : 1;
    const Operand visible{flip() ? Operand::kShared : Operand::kBuffer, [=] { return at::rand(mask_sizes); }};
    const Operand mask = masking == 0 ? visible : masking == 1 ? any(mask_sizes) : Operand();
    const int64_t scaling = draw(0, 2);
    const bool is_in_parts = device().is_cpu() && is_trained(mask);
    expect_rule(is_in_parts ? "" : "scaled_dot_product_attention", {query, key, value, mask}, [=](const Inputs& in) {
      const std::optional<at::Tensor> given = masking == 0 ? in[3].gt(0.3) : in.optional(3);
      const std::optional<double> scale = scaling == 0 ? std::nullopt : std::optional(0.7 + (scaling - 1) * in.trial);
      return at::scaled_dot_product_attention(in[0], in[1], in[2], given, 0, masking == 2, scale, shares_heads);
    });
  });
  expect_lanes_ran("scaled_dot_product_attention", 50);
}

TEST_P(Rules, ElementwiseLosses) {
  for_random_cases(12, [&] {
    const Sizes sizes = draw_sizes(draw(1, 3), 1, 4), last = {sizes.back()};
    const int64_t reduction = draw(0, 2);
    const Operand x = any(sizes), target = trained_unless(is_trained(x), any(sizes));
    expect_rule("mse_loss", {x, target}, [=](const Inputs& in) { return at::mse_loss(in[0], in[1], reduction); });
    expect_rule("l1_loss", {x, target}, [=](const Inputs& in) { return at::l1_loss(in[0], in[1], reduction); });
    expect_rule("smooth_l1_loss", {x, target},
                [=](const Inputs& in) { return at::smooth_l1_loss(in[0], in[1], reduction, 0.7); });
    expect_rule("huber_loss", {x, target},
                [=](const Inputs& in) { return at::huber_loss(in[0], in[1], reduction, 0.7); });
    const Operand weight = flip() ? positive(Operand::kBuffer, sizes) : Operand();
    const Operand positive_weight = flip() ? positive(Operand::kShared, last) : Operand();
    expect_rule("binary_cross_entropy_with_logits", {x, target, weight, positive_weight}, [=](const Inputs& in) {
      return at::binary_cross_entropy_with_logits(in[0], in[1].sigmoid(), in[2], in[3], reduction);
    });
  });
}

TEST_P(Rules, TheMeanLogisticLossOfSharedTargets) {
  for_random_cases(2, [&] {
    expect_rule("binary_cross_entropy_with_logits", {trained({7, 5}), positive(Operand::kShared, {7, 5})},
                [](const Inputs& in) { return at::binary_cross_entropy_with_logits(in[0] * 20, in[1] - 0.5); });
  });
  expect_lanes_ran("binary_cross_entropy_with_logits", 2);
}

TEST_P(Rules, ArgmaxTakesTheFirstOfEqualsOrANan) {
  for_random_cases(12, [&] {
    const Sizes sizes = draw_sizes(draw(1, 3), 1, 6);
    const int64_t axis = draw(-std::ssize(sizes), std::ssize(sizes) - 1);
    const bool keeps = flip();
    const Operand few_values{Operand::kBuffer, [=] { return at::randint(-1, 4, sizes).to(at::kDouble); }};
    expect_rule("argmax", {few_values, trained({})},
                [=](const Inputs& in) { return in[0].sqrt().argmax(axis, keeps) * in[1]; });
  });
}

TEST_P(Rules, CrossEntropyAndLogLikelihood) {
  for_random_cases(70, [&] {
    const Sizes classes = {draw(2, 5)}, rows = draw_sizes(draw(0, 5) > 0, 3, 5);
    const Sizes places = draw_sizes(rows.empty() ? 0 : draw(0, 2), 1, 3);
    const int64_t reduction = draw(0, 2), ignored = !rows.empty() && flip() ? 1 : -100;
    const double smoothing = flip() ? 0.1 : 0, smoothing_step = flip() ? 0.2 : 0;
    const Operand::Role role = flip() ? Operand::kShared : Operand::kBuffer;
    const Operand labels{role, [=] {
                           const at::Tensor drawn = at::randint(classes[0], rows + places, at::kLong);
                           if (!rows.empty()) drawn[0].zero_();  // Not all are ignored.
                           return drawn;
                         }};
    const Operand x = trained(rows + classes + places);
    const bool has_shares = ignored < 0 && flip();
    const Operand targets = has_shares ? positive(role, rows + classes + places) : labels;
    const Operand weights = flip() ? positive(flip() ? Operand::kShared : Operand::kBuffer, classes) : Operand();
    const bool is_in_parts = device().is_cpu() && has_shares && !weights.make && reduction == at::Reduction::Mean;
    expect_rule(is_in_parts ? "" : "cross_entropy_loss", {x, targets, weights}, [=](const Inputs& in) {
      return at::cross_entropy_loss(in[0], in[1], in.optional(2), reduction, ignored,
                                    smoothing + smoothing_step * in.trial);
    });
    expect_rule(places.empty() ? "nll_loss" : "nll_loss_nd", {x, labels, weights}, [=](const Inputs& in) {
      return (places.empty() ? at::nll_loss : at::nll_loss_nd)(in[0], in[1], in.optional(2), reduction, ignored);
    });
  });
}

}  // namespace
}  // namespace hfta::fused::test
