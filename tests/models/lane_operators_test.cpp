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
