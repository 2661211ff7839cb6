// The operators that have a lane kernel and no rule of ours in ATen calls. rules_test.cpp has the others.
#include <ATen/ops/cat.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/relu6.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/stack.h>

#include <ATen/ops/_weight_norm.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/einsum.h>
#include <ATen/ops/gru.h>
#include <ATen/ops/im2col.h>
#include <ATen/ops/instance_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/nll_loss_nd.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/pixel_shuffle.h>
#include <ATen/ops/prelu.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/rnn_relu.h>
#include <ATen/ops/rnn_tanh.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/upsample_nearest2d.h>
#include <map>

#include "tests/models/rule_case.h"

namespace hfta::fused::test {
namespace {

class LaneOperators : public RuleTest {
 protected:
  using Functions = std::map<std::string, std::function<at::Tensor(const Inputs&)>>;

  LaneOperators() { rule_ = Rule::kKernel; }

  void expect_each(const std::vector<Operand>& operands, const Functions& functions) {
    for (const auto& [op, function] : functions) {
      SCOPED_TRACE(op);
      expect_rule(op, operands, function);
    }
  }

  // Sizes that broadcast to these.
  Sizes fewer(Sizes sizes) {
    sizes.erase(sizes.begin(), sizes.begin() + draw(0, std::ssize(sizes)));
    for (int64_t& size : sizes) size = flip() ? size : 1;
    return sizes;
  }
};
INSTANTIATE_TEST_SUITE_P(, LaneOperators, testing::Values(c10::kCPU), [](const auto&) { return "Cpu"; });

TEST_P(LaneOperators, Views) {
  for_random_cases(6, [&] {
    const Sizes sizes = draw_sizes(3, 2, 5);
    const int64_t axis = draw(-3, 2), other = draw(0, 2);
    expect_each({trained(sizes), any(sizes)},
                {{"transpose.int", [=](auto& in) { return in[0].transpose(axis, other); }},
                 {"permute", [=](auto& in) { return in[0].permute({2, 0, 1}); }},
                 {"t", [=](auto& in) { return in[0].flatten(1).t(); }},
                 {"select.int", [=](auto& in) { return in[0].select(axis, 1); }},
                 {"slice.Tensor", [=](auto& in) { return in[0].slice(axis, 1, 5, 2); }},
                 {"unbind.int", [=](auto& in) { return in[0].unbind(axis)[1]; }},
                 {"chunk",
                  [=](auto& in) {
                    const std::vector<at::Tensor> parts = in[0].chunk(2, axis);
                    return parts[0].sum() * parts[1];
                  }},
                 {"expand", [=](auto& in) { return in[0].unsqueeze(2).expand({-1, -1, 3, -1}); }},
                 {"repeat", [=](auto& in) { return in[0].repeat({2, 1, 3}); }},
                 {"flip", [=](auto& in) { return in[0].flip(axis); }},
                 {"roll", [=](auto& in) { return in[0].roll(1, axis); }},
                 {"cat", [=](auto& in) { return at::cat({in[0], in[1], in[0]}, axis); }},
                 {"stack", [=](auto& in) { return at::stack({in[1], in[0]}, axis); }},
                 {"detach", [=](auto& in) { return in[0].detach() * in[0].clone(); }}});
  });
}

TEST_P(LaneOperators, Arithmetic) {
  for_random_cases(16, [&] {
    const Sizes sizes = draw_sizes(draw(0, 3), 1, 4);
    const int a = flip(), b = 1 - a;
    const Operand mask{Operand::kShared, [sizes = fewer(sizes)] { return at::rand(sizes); }};
    expect_each({trained(fewer(sizes)), any(flip() ? sizes : fewer(sizes)), mask},
                {{"add.Tensor", [=](auto& in) { return (in[a] + in[b]).tanh() + in[0]; }},
                 {"sub.Tensor", [=](auto& in) { return in[a].sub(in[b], 0.5 + in.trial); }},
                 {"mul.Tensor", [=](auto& in) { return in[a] * in[b] * in[0]; }},
                 {"add.Scalar", [=](auto& in) { return in[0].add(in.trial + 0.5, 2).tanh(); }},
                 {"sub.Scalar", [=](auto& in) { return in[0].sub(in.trial + 0.5).tanh(); }},
                 {"mul.Scalar", [=](auto& in) { return in[0].mul(3); }},
                 {"div.Scalar", [=](auto& in) { return in[0].div(in.trial + 0.5); }},
                 {"neg", [=](auto& in) { return in[0].neg(); }},
                 {"masked_fill.Scalar", [=](auto& in) { return in[0].masked_fill(in[2].gt(0.5), in.trial + 0.5); }}});
  });
}

TEST_P(LaneOperators, HardActivations) {
  for_random_cases(2, [&] {
    expect_each({trained({40, 9})}, {{"relu6", [](auto& in) { return at::relu6(in[0] * 5); }},
                                     {"hardtanh", [](auto& in) { return at::hardtanh(in[0] * 5, 0, 6); }},
                                     {"hardsigmoid", [](auto& in) { return at::hardsigmoid(in[0] * 3); }},
                                     {"hardswish", [](auto& in) { return at::hardswish(in[0] * 3); }}});
  });
}

TEST_P(LaneOperators, ReductionsAndSoftmax) {
  for_random_cases(16, [&] {
    const Sizes sizes = draw_sizes(draw(1, 4), 1, 5);
    Sizes axes;
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      if (flip()) axes.push_back(flip() ? axis : axis - std::ssize(sizes));
    }
    const int64_t axis = draw(-1, std::ssize(sizes) - 1);
    const bool keeps = flip();
    expect_each({trained(sizes)},
                {{"sum.dim_IntList", [=](auto& in) { return in[0].sum(axes, keeps); }},
                 {"mean.dim", [=](auto& in) { return in[0].mean(axes, keeps); }},
                 {"sum", [=](auto& in) { return in[0].sum(); }},
                 {"amax", [=](auto& in) { return at::cat({in[0], in[0]}).amax(axes, keeps); }},  // With ties.
                 {"softmax.int", [=](auto& in) { return (in[0] * 3 + 100).softmax(axis); }},
                 {"log_softmax.int", [=](auto& in) { return (in[0] * 3 + 100).log_softmax(axis); }}});
  });
}

TEST_P(LaneOperators, MatrixProducts) {
  for_random_cases(20, [&] {
    const Sizes stack = draw_sizes(draw(0, 2), 1, 3);
    const int64_t rows = draw(1, 9), depth = draw(1, 9), columns = draw(1, 9);
    const Sizes first = stack + Sizes{rows, depth}, second = (flip() ? stack : Sizes()) + Sizes{depth, columns};
    expect_rule("matmul", flip() ? std::vector{trained(first), any(second)} : std::vector{any(first), trained(second)},
                [](const Inputs& in) { return in[0].matmul(in[1]); });
  });
}

TEST_P(LaneOperators, Gathers) {
  for_random_cases(4, [&] {
    const Sizes sizes = Sizes{2, 4} + draw_sizes(2, 3, 6);
    const Operand indices{Operand::kShared, [] { return at::randint(3, {2, 4, 2, 3}); }};
    expect_each({trained(sizes), indices},
                {{"gather", [](auto& in) { return in[0].gather(2, in[1]); }},
                 {"index_select", [](auto& in) { return in[0].index_select(3, in[1].flatten()); }},
                 {"index.Tensor", [](auto& in) { return in[0].index({in[1][0].remainder(2), in[1][1]}); }},
                 {"index_copy", [](auto& in) { return in[0].clone().narrow(2, 1, 2).mul_(3)._base(); }},
                 {"pad", [](auto& in) { return at::pad(in[0], {1, 2, -1, 0}, "constant", in.trial + 1); }},
                 {"", [](auto& in) { return at::pad(in[0], {2, 1, 0, 2}, "reflect"); }},
                 {"tril", [](auto& in) { return in[0].tril(); }},
                 {"im2col", [](auto& in) { return at::im2col(in[0], {2, 3}, {1, 1}, {1, 0}, {1, 2}); }},
                 {"unfold", [](auto& in) { return in[0].unfold(3, 2, 1); }},
                 {"pixel_shuffle", [](auto& in) { return at::pixel_shuffle(in[0], 2); }},
                 {"upsample_nearest2d", [](auto& in) { return at::upsample_nearest2d(in[0], {7, 9}); }}});
  });
}

// Each is named by an operator that it is recorded as.
TEST_P(LaneOperators, ThoseThatAreMadeOfOthers) {
  for_random_cases(3, [&] {
    const int64_t size = draw(2, 6);
    const bool either = flip();
    expect_each(
        {trained({2, 3, 4, size}), trained({size}), trained({3})},
        {{"linear",
          [=](auto& in) { return at::upsample_bilinear2d(in[0], std::nullopt, either, std::vector{1.5, 2.0}); }},
         {"group_norm", [](auto& in) { return at::instance_norm(in[0], in[2], {}, {}, {}, true, 0.1, 1e-3, false); }},
         {"rsqrt", [=](auto& in) { return at::rms_norm(in[0], {size}, in[1]); }},
         {"sqrt", [](auto& in) { return at::_weight_norm(in[0][0], in[2].view({3, 1, 1}), 0); }},
         {"div.Scalar", [=](auto& in) { return in[0].var({1, 3}, either) + in[0].std({1, 3}, !either); }},
         {"masked_fill.Scalar", [](auto& in) { return at::linalg_vector_norm(in[0].relu(), 2, 3); }},
         {"bmm", [](auto& in) { return at::einsum("abcd,abed->abce", {in[0], in[0]}); }},
         {"matmul", [](auto& in) { return in[0].matmul(in[0][0].mT()).sum() + in[0].matmul(in[1]); }},
         {"t",
          [](auto& in) {
            return at::addmm(in[1], in[0][0][0].t().matmul(in[0][1][1]), in[0][0][1].t().matmul(in[0][1][0]));
          }},
         {"where.self", [](auto& in) { return at::prelu(in[0], in[2]); }},
         {"expand", [](auto& in) { return in[1].expand_as(in[0]).flip(3); }}});
  });
}

TEST_P(LaneOperators, LossesOfLabels) {
  for_random_cases(18, [&] {
    const Sizes places = draw_sizes(draw(0, 2), 2, 3);
    const int64_t reduction = draw(0, 2);
    const Operand labels{Operand::kShared, [=] { return at::randint(4, Sizes{9} + places); }};
    const Operand weights = flip() ? Operand() : Operand{Operand::kBuffer, [] { return at::rand({4}) + 0.5; }};
    expect_each({trained(Sizes{9, 4} + places), labels, weights},
                {{"nll_loss_nd", [=](auto& in) { return at::nll_loss_nd(in[0], in[1], in.optional(2), reduction, 1); }},
                 {"cross_entropy_loss",
                  [=](auto& in) { return at::cross_entropy_loss(in[0], in[1], in.optional(2), reduction, 1); }}});
  });
}

TEST_P(LaneOperators, RecurrentNetworks) {
  rule_ = Rule::kAten;
  for_random_cases(12, [&] {
    const int64_t kind = draw(0, 3), gates = std::array{4, 3, 1, 1}[kind], size = draw(1, 19), rows = draw(1, 3);
    const int64_t layers = draw(1, 2), directions = draw(1, 2), steps = draw(1, 5);
    const bool has_biases = flip(), rows_first = flip();
    std::vector operands = {any(rows_first ? Sizes{rows, steps, 2} : Sizes{steps, rows, 2}),
                            any({layers * directions, rows, size}), any({layers * directions, rows, size})};
    for (int64_t part = 0; part < layers * directions; ++part) {
      operands.push_back(trained({gates * size, part < directions ? 2 : directions * size}));
      operands.push_back(trained({gates * size, size}));
      operands.insert(operands.end(), has_biases ? 2 : 0, trained({gates * size}));
    }
    expect_rule("recurrence", operands, [=](const Inputs& in) {
      std::vector<at::Tensor> weights;
      for (const at::Tensor& weight : std::span(in.operands).subspan(3)) weights.push_back(weight * 0.3);
      const auto run = [&](const auto& network, const auto& start) {
        return network(in[0], start, weights, has_biases, layers, 0.25, in.training, directions == 2, rows_first);
      };
      if (kind == 0) {
        const auto [y, hidden, cell] = run([](auto&&... all) { return at::lstm(all...); }, std::vector{in[1], in[2]});
        return at::cat({y.flatten(), hidden.flatten(), cell.flatten()});
      }
      const auto [y, hidden] = run(
          [=](auto&&... all) {
            return kind == 1 ? at::gru(all...) : kind == 2 ? at::rnn_tanh(all...) : at::rnn_relu(all...);
          },
          in[1]);
      return at::cat({y.flatten(), hidden.flatten()});
    });
  });
  expect_lanes_ran("recurrence", 12);
}

TEST_P(LaneOperators, FrozenLayersAndSharedKeyHeads) {
  for_random_cases(8, [&] {
    const int64_t inputs = draw(1, 40), outputs = draw(1, 40), groups = draw(1, 2);
    const Operand frozen{Operand::kShared, trained({outputs, inputs}).make};
    expect_rule("linear", {trained({draw(1, 20), inputs}), frozen, maybe({outputs})},
                [](const Inputs& in) { return at::linear(in[0], in[1], in.optional(2)).relu(); });
    expect_rule(
        "scaled_dot_product_attention", {trained({2, 4, 5, 3}), trained({2, groups, 5, 3})}, [](const Inputs& in) {
          return at::scaled_dot_product_attention(in[0], in[1], in[1].tanh(), {}, 0, true, {}, /*enable_gqa=*/true);
        });
  });
}

// Long enough for several causal blocks. Some views can be read in place, and others must be copied.
TEST_P(LaneOperators, AttentionOverViewsOfOneProjection) {
  for_random_cases(36, [&] {
    const int64_t rows = draw(1, 2), length = draw(2, 21), heads = draw(1, 3), size = draw(1, 5), way = draw(0, 5);
    const int64_t fewer_keys = draw(1, length), fewer_queries = draw(1, length);
    const bool causal = flip();
    const auto attend = [=](const Inputs& in) {
      const at::Tensor all = at::linear(in[0], in[1]).view({rows, length, 3, heads, size});
      std::vector<at::Tensor> qkv =
          way == 0 ? all.unbind(2) : std::vector{all.select(2, 0), all.select(2, 1), all.select(2, 2)};
      for (at::Tensor& one : qkv) one = one.transpose(1, 2);
      if (way == 2) qkv[1] = qkv[0];
      if (way == 3) qkv[0] = qkv[0].narrow(2, 0, fewer_queries);
      for (const size_t place : {1, 2}) qkv[place] = way == 4 ? qkv[place].narrow(2, 0, fewer_keys) : qkv[place];
      const at::Tensor y = at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0, causal);
      return way == 5 ? y + qkv[2] : y;
    };
    expect_rule("scaled_dot_product_attention", {any({rows, length, 2}), trained({3 * heads * size, 2})}, attend);
  });
}

}  // namespace
}  // namespace hfta::fused::test
