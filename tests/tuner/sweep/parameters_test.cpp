#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "search/plan.h"
#include "tests/tuner/sweep/reading.h"
#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {
namespace {

using search::Value;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> grid(const std::string& parameters) {
  return sample(parse(with_data(parameters, "", "grid")));
}

// The values of the first parameter, in order.
std::string values_of(const std::string& file) {
  const search::Distribution distribution = parse(file).search.space.at(0).distribution;
  std::string text;
  for (uint64_t i = 0; i < search::count_values(distribution).value(); ++i) {
    const std::string json = to_json(search::Params{{"", search::value_at(distribution, i)}});
    text += (i > 0 ? " " : "") + json.substr(4, json.size() - 5);
  }
  return text;
}

Value quantile(const std::string& file, double u) {
  return search::quantile(parse(file).search.space.at(0).distribution, u);
}

double real_at(const std::string& entry, double u) {
  return std::get<double>(quantile(without_data("x: " + entry), u));
}

TEST(Parameters, AKnownTypeDecidesHowTextIsRead) {
  const Sweep repeated = parse(with_data("lr: [1e-3, 0.001]"));
  EXPECT_THAT(sample(repeated), ElementsAre(R"({"lr":0.001})"));
  EXPECT_THAT(repeated.warnings, ElementsAre(HasSubstr("s.yaml:4: lr has the value 0.001 twice")));
  EXPECT_EQ(quantile(with_data("dropout: {min: 0, max: 1}"), 0.25), Value(0.25));
  EXPECT_EQ(values_of(with_data("seed: 010")), "10");
  EXPECT_EQ(parse(with_data("lr: 1", "seed: 010")).search.seed, 10);
  EXPECT_EQ(values_of(with_data("lr: [1, '0.5', 1E-2, .25, 1_000]")), "1.0 0.5 0.01 0.25 1000.0");
  EXPECT_EQ(values_of(with_data("width: [32.0, 1e2, '7', 0x10, +9]")), "32 100 7 16 9");
  EXPECT_EQ(values_of(with_data("width: {min: 1.0, max: 3.0, distribution: uniform}")), "1 2 3");
  EXPECT_EQ(values_of(with_data("optimizer: [SGD, AdamW]")), R"("sgd" "adamw")");
  EXPECT_EQ(values_of(with_data("schedule: [none, cosine]")), R"("constant" "cosine")");
  EXPECT_EQ(values_of(with_data("clip_norm: [null, 1]")), "0.0 1.0");
  EXPECT_EQ(quantile(with_data("width: {distribution: log_uniform_values, min: 10, max: 1000}"), 0.5),
            Value(int64_t{100}));
}

TEST(Parameters, WithoutDataTheyAreTypedAsWeightsAndBiasesDoes) {
  EXPECT_EQ(
      values_of(without_data("x: [1, -1e-3, 2.0, '1', \"true\", False, yes, n, null, none, cuda:0, 1.2.3, .inf]")),
      R"(1 -0.001 2.0 "1" "true" false true "n" null "none" "cuda:0" "1.2.3" 1e999)");
  EXPECT_EQ(values_of(without_data("x: {values: [[1, 2e0], {b: ~, a: [x]}]}")), R"([1,2.0] {"a":["x"],"b":null})");
  EXPECT_EQ(values_of(without_data("x: {value: [32, 32]}")), "[32,32]");
  EXPECT_EQ(values_of(without_data("dropout: {min: 0, max: 1}")), "0 1");
  EXPECT_DOUBLE_EQ(real_at("{min: 0, max: 1.0}", 0.25), 0.25);
  EXPECT_DOUBLE_EQ(real_at("{min: -6, max: 2, distribution: uniform}", 0.25), -4);
  EXPECT_EQ(values_of(without_data("seed: 010")), "8");
  EXPECT_THAT(parse(without_data("seed: 010")).warnings, ElementsAre(HasSubstr("octal")));
  EXPECT_EQ(sample(parse(without_data("optimizer: adam\nmomentum: [0, 0.9]"))).size(), 2);
}

TEST(Parameters, DistributionsMeanWhatWeightsAndBiasesDocuments) {
  constexpr double kZ = 0.6744897501960817;  // The normal's third quartile.
  const std::vector<std::pair<std::string, double>> third_quartiles = {
      {"uniform, min: 2, max: 10", 8},
      {"q_uniform, min: 0, max: 1, q: 0.2", 0.8},
      {"log_uniform, min: -4, max: 0", std::exp(-1)},
      {"log_uniform_values, min: 1e-5, max: 1e-1", 1e-2},
      {"q_log_uniform, min: 0, max: 4, q: 0.5", 20},
      {"q_log_uniform_values, min: 1, max: 10000, q: 300.0", 900},
      {"inv_log_uniform, min: 0, max: 4", std::exp(-1)},
      {"inv_log_uniform_values, min: 1e-5, max: 1e-1", 1e-2},
      {"normal", kZ},
      {"normal, mu: 3, sigma: 2", 3 + 2 * kZ},
      {"normal, mu: 3, sigma: 0", 3},
      {"q_normal, mu: 3, sigma: 2, q: 0.5", 4.5},
      {"log_normal, mu: 1, sigma: 2", std::exp(1 + 2 * kZ)},
      {"q_log_normal, mu: 1, sigma: 2, q: 0.1", 10.5},
      {"beta", 0.75},
      {"beta, a: 2, b: 1", std::sqrt(0.75)},
      {"q_beta, a: 2, b: 1, q: 0.1", 0.9},
  };
  for (const auto& [entry, wanted] : third_quartiles) {
    EXPECT_NEAR(real_at("{distribution: " + entry + "}", 0.75), wanted, 1e-12) << entry;
  }
  EXPECT_EQ(quantile(without_data("x: {distribution: q_log_uniform_values, min: 16, max: 512}"), 0.5),
            Value(int64_t{91}));
  EXPECT_EQ(values_of(without_data("x: {distribution: int_uniform, min: -1, max: 1}")), "-1 0 1");
  const std::string weighted = without_data("x: {values: [a, b, c], probabilities: [0.2, 0, 0.8]}");
  EXPECT_EQ(quantile(weighted, 0.19), Value("a"));
  EXPECT_EQ(quantile(weighted, 0.21), Value("c"));
  EXPECT_EQ(values_of(without_data("x: {distribution: q_uniform, min: 1, max: 7, q: 2}", "grid")), "1 3 5");
}

TEST(Parameters, LogUniformWarnsOfItsRealRange) {
  const Sweep sweep = parse(with_data("lr: {distribution: log_uniform, min: 1e-5, max: 1e-1}"));
  EXPECT_THAT(sweep.warnings,
              ElementsAre(AllOf(HasSubstr("from 1.00001 to 1.10517"), HasSubstr("log_uniform_values"))));
  EXPECT_THAT(parse(with_data("lr: {distribution: log_uniform, min: -9, max: -2}")).warnings, IsEmpty());
}

TEST(Parameters, StepsIncludeBothEnds) {
  EXPECT_EQ(values_of(with_data("width: {min: 1, max: 10, step: 3}")), "1 4 7 10");
  EXPECT_EQ(values_of(with_data("dropout: {min: 0, max: 0.7, step: 0.1}")), "0.0 0.1 0.2 0.3 0.4 0.5 0.6 0.7");
  EXPECT_EQ(values_of(without_data("x: {min: 1, max: 2, step: 0.5}")), "1.0 1.5 2.0");
  EXPECT_THAT(parse(with_data("width: {min: 1, max: 10, step: 4}")).notices, Contains(HasSubstr("end at 9")));
}

TEST(Parameters, DrawsThatAParameterCannotTakeAreLeftOut) {
  const std::string rounded = with_data("batch_size: {distribution: q_log_uniform_values, min: 16, max: 256, q: 64}");
  EXPECT_EQ(values_of(rounded), "64 128 192 256");
  EXPECT_THAT(parse(rounded).notices, Contains(HasSubstr("25% of its draws are left out")));
  EXPECT_EQ(values_of(with_data("beta1: {distribution: q_uniform, min: 0.8, max: 1, q: 0.1}")), "0.8 0.9");
  EXPECT_GT(std::get<double>(quantile(with_data("lr: {distribution: normal, mu: 0.01, sigma: 0.01}"), 1e-6)), 0);
}

TEST(Parameters, UnusedOnesDoNotMultiplyAGrid) {
  EXPECT_THAT(
      grid("optimizer: [sgd, adam]\nmomentum: [0, 0.9]\nnesterov: [no, yes]"),
      ElementsAre(R"({"momentum":0.0,"optimizer":"sgd"})", R"({"momentum":0.9,"nesterov":false,"optimizer":"sgd"})",
                  R"({"momentum":0.9,"nesterov":true,"optimizer":"sgd"})", R"({"optimizer":"adam"})"));
  EXPECT_EQ(grid("depth: [0, 1]\nwidth: [8, 16, 32]").size(), 4);
  EXPECT_EQ(grid("schedule: [step, exponential, cosine]\ngamma: [0.5, 0.9]\nstep_size: [1, 2]").size(), 4 + 2 + 1);
}

TEST(Parameters, WhenStatesOtherConditions) {
  EXPECT_EQ(grid("width: [8, 16, 32]\ndropout: {values: [0, 0.5], when: {width: 32}}").size(), 4);
  EXPECT_EQ(grid("width: [8, 16, 32]\ndropout: {values: [0, 0.5], when: {width: [16, 32]}}").size(), 5);
  EXPECT_EQ(grid("optimizer: [sgd, rmsprop, adam]\nmomentum: {values: [0, 0.5], when: {optimizer: {not: SGD}}}").size(),
            4);
}

TEST(Parameters, GroupsJoinNamesWithDots) {
  const Sweep sweep =
      parse(with_data("optimizer:\n  parameters: {name: [sgd, adam], momentum: 0.5}\n"
                      "train: {parameters: {epochs: 3}, when: {optimizer.name: adam}}",
                      "", "grid"));
  EXPECT_THAT(sample(sweep), ElementsAre(R"({"optimizer.momentum":0.5,"optimizer.name":"sgd"})",
                                         R"({"optimizer.name":"adam","train.epochs":3})"));
  const auto trials = search::typical_trials(sweep.search, 2);
  EXPECT_EQ(trial_settings(sweep, trials[0].params).momentum, 0.5);
  EXPECT_EQ(trials[0].max_epochs, 20);
  EXPECT_EQ(trials[1].max_epochs, 3);
  EXPECT_THAT(sample(parse(without_data("train: a\ntrain.lr: 1\nm: {parameters: {d: {parameters: {name: b}}}}"))),
              ElementsAre(R"({"m.d.name":"b","train":"a","train.lr":1})"));
}

TEST(Parameters, TryFirstComesFirstAndMayLieOutside) {
  const Sweep sweep = parse(with_data("lr: [0.1, 0.2]\nwidth: 8", "try_first: [{lr: 1}, {lr: 2e-1}]", "grid"));
  EXPECT_THAT(sample(sweep),
              ElementsAre(R"({"lr":1.0,"width":8})", R"({"lr":0.2,"width":8})", R"({"lr":0.1,"width":8})"));
  EXPECT_THAT(sweep.notices, ElementsAre(HasSubstr("lr = 1 is outside")));
  EXPECT_EQ(refusal(with_data("depth: [1, 2]\nwidth: [8, 9]", "try_first: {width: 9}")), "accepted");
}

TEST(TrialSettings, DefaultsArePyTorchsForEachOptimizer) {
  const Sweep sweep = parse(with_data("optimizer: [sgd, adam, adamw, rmsprop, adadelta]", "seed: 7"));
  const auto under = [&](const char* optimizer) {
    const TrialSettings settings = trial_settings(sweep, {{"optimizer", optimizer}});
    return std::vector{settings.lr, settings.weight_decay, settings.eps};
  };
  EXPECT_THAT(under("sgd"), ElementsAre(1e-3, 0, 1e-8));
  EXPECT_THAT(under("adam"), ElementsAre(1e-3, 0, 1e-8));
  EXPECT_THAT(under("adamw"), ElementsAre(1e-3, 1e-2, 1e-8));
  EXPECT_THAT(under("rmsprop"), ElementsAre(1e-2, 0, 1e-8));
  EXPECT_THAT(under("adadelta"), ElementsAre(1, 0, 1e-6));
  EXPECT_EQ(trial_settings(sweep, {}).seed, 7);
  EXPECT_EQ(trial_settings(parse(with_data("lr: 1", "hyperband: {max_epochs: 9}", "hyperband")), {}).epochs, 9);
}

TEST(TrialSettings, EachParameterReachesItsOwnField) {
  const Sweep sweep = parse(with_data("lr: 1"));
  const TrialSettings s = trial_settings(sweep, {{"width", int64_t{1}},
                                                 {"depth", int64_t{2}},
                                                 {"step_size", int64_t{3}},
                                                 {"batch_size", int64_t{4}},
                                                 {"epochs", int64_t{5}},
                                                 {"seed", int64_t{6}},
                                                 {"dropout", 0.01},
                                                 {"lr", 0.02},
                                                 {"weight_decay", 0.03},
                                                 {"momentum", 0.04},
                                                 {"beta1", 0.05},
                                                 {"beta2", 0.06},
                                                 {"alpha", 0.07},
                                                 {"rho", 0.08},
                                                 {"eps", 0.09},
                                                 {"clip_norm", 0.1},
                                                 {"gamma", 0.11},
                                                 {"warmup_epochs", 0.12},
                                                 {"label_smoothing", 0.13},
                                                 {"nesterov", true},
                                                 {"activation", "tanh"},
                                                 {"optimizer", "sgd"},
                                                 {"schedule", "step"}});
  EXPECT_THAT(
      (std::vector<int64_t>{s.width, s.depth, s.step_size, s.batch_size, s.epochs, static_cast<int64_t>(s.seed)}),
      ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ((std::vector{s.dropout, s.lr, s.weight_decay, s.momentum, s.beta1, s.beta2, s.alpha, s.rho, s.eps,
                         s.clip_norm, s.gamma, s.warmup_epochs, s.label_smoothing}),
            (std::vector{0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.11, 0.12, 0.13}));
  EXPECT_THAT((std::vector{s.model, s.activation, s.optimizer, s.schedule}), ElementsAre("mlp", "tanh", "sgd", "step"));
  EXPECT_TRUE(s.nesterov);
}

}  // namespace
}  // namespace hfta::tuner
