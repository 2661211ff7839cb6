#include "tests/models/rule_case.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <torch/nn/module.h>

namespace hfta::fused::test {
namespace {

// Weighs each element differently, so that a result in the wrong order shows.
at::Tensor weighted_mean(const at::Tensor& y) {
  return y.flatten().mul(at::arange(y.numel(), y.options()).cos()).mean();
}

Task task_of(const std::vector<Operand>& operands, const std::function<at::Tensor(const Inputs&)>& function,
             int64_t trial, at::ScalarType dtype) {
  auto module = std::make_shared<torch::nn::Module>();
  std::vector<at::Tensor> own(operands.size());
  for (size_t place = 0; place < operands.size(); ++place) {
    const auto& [role, make] = operands[place];
    const std::string name = "operand" + std::to_string(place);
    if (role == Operand::kTrained) own[place] = module->register_parameter(name, make());
    if (role == Operand::kBuffer) own[place] = module->register_buffer(name, make());
  }
  convert(*module, dtype);
  const auto step = [=](const Batch& batch) {
    Inputs inputs{own, static_cast<double>(trial), module->is_training()};
    for (size_t place = 0; place < operands.size(); ++place) {
      if (operands[place].role == Operand::kShared && operands[place].make) inputs.operands[place] = batch[1 + place];
    }
    return std::vector{weighted_mean(function(inputs))};
  };
  return make_task(module, step, step);
}

}  // namespace

void RuleTest::for_random_cases(int count, const std::function<void()>& one) {
  if (device().is_cuda()) count = (count + 3) / 4;  // Each new shape costs its libraries a start-up.
  for (case_ = 0; case_ < count && !HasFailure(); ++case_) {
    SCOPED_TRACE(c10::str("seed ", case_));
    random_.seed(case_);
    one();
  }
}

Sizes RuleTest::draw_sizes(int64_t axes, int64_t low, int64_t high) {
  Sizes sizes(axes);
  for (int64_t& size : sizes) size = draw(low, high);
  return sizes;
}

Operand RuleTest::trained(const Sizes& sizes) {
  return {Operand::kTrained, [=] { return at::randn(sizes); }};
}

Operand RuleTest::any(const Sizes& sizes) {
  return {draw(0, 2) == 0 ? Operand::kShared : Operand::kTrained, trained(sizes).make};
}

Operand RuleTest::maybe(const Sizes& sizes) { return draw(0, 3) == 0 ? Operand() : any(sizes); }

void RuleTest::expect_rule(const std::string& op, const std::vector<Operand>& operands,
                           const std::function<at::Tensor(const Inputs&)>& function) {
  const auto make_batch = [&] {
    Batch batch = {at::zeros({1})};  // One row, whatever the operands' shapes.
    for (const auto& [role, make] : operands)
      batch.push_back(role == Operand::kShared && make ? make() : at::zeros({1}));
    return batch;
  };
  const auto compare = [&](const Comparison& how) {
    const auto build = [&](int64_t trial) { return task_of(operands, function, trial, how.dtype); };
    std::vector<Recipe> recipes = recipes_of(build);
    if (how.kernels == "single") recipes = {recipes[case_ % kTrials]};
    return expect_same_as_solo(recipes, make_batch, how).operators;
  };
  if (rule_ == Rule::kAten) {
    auto operators = compare({.device = device()});
    EXPECT_TRUE(op.empty() || std::ranges::count(operators[Rule::kAten], op) > 0) << op;
  }
  if (!device().is_cpu()) return;
  const OnInstructionSet in_turn(case_);
  auto operators = compare({.dtype = at::kFloat, .kernels = "lanes"});
  compare({.dtype = at::kFloat, .kernels = "single"});
  on_lanes_[op] += std::ranges::count(operators[Rule::kKernel], op) > 0;
  EXPECT_TRUE(rule_ != Rule::kKernel || op.empty() || std::ranges::count(operators[Rule::kKernel], op) > 0) << op;
}

void RuleTest::expect_lanes_ran(const std::string& op, int least) {
  EXPECT_TRUE(!device().is_cpu() || on_lanes_[op] >= least) << op << " ran on lanes in " << on_lanes_[op] << " cases";
}

Sizes operator+(Sizes a, const Sizes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace hfta::fused::test
