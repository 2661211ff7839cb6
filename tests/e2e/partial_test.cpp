#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

std::string plan_of(const std::string& parameters, const Arguments& flags) {
  const Folder folder;
  folder.write("sweep.yaml", kClasses + "method: grid\nparameters: {" + parameters + "}");
  Arguments arguments = {"plan", "sweep.yaml"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return folder.succeed(arguments).out;
}

// Two linear layers and the loss are shared, and each graph has its own activation.
const std::string kTwoActivations = "depth: 1, activation: [relu, tanh], lr: [0.01, 0.1]";

TEST(PartialPlan, SaysWhatFusesAndWhatDoesNot) {
  EXPECT_THAT(plan_of(kTwoActivations, {"--kernels", "aten"}),
              AllOf(HasSubstr("1 x 4 runs"), Not(HasSubstr("Apart:")),
                    HasSubstr("; 2 graphs, which share 3 of 5 operators and differ in relu, tanh\n")));
  const auto array =
      nlohmann::json::parse(plan_of(kTwoActivations, {"--kernels", "aten", "--json"})).at("arrays").at(0);
  EXPECT_EQ(array.at("sections").dump(), "[2,2]");
  EXPECT_EQ(array.at("operators_apart").dump(), R"(["relu","tanh"])");
  EXPECT_TRUE(array.at("why_apart").is_null());
}

TEST(PartialPlan, SaysWhyGraphsKeepApart) {
  for (const auto& [parameters, flags, why] : std::vector<std::tuple<std::string, Arguments, std::string>>{
           {kTwoActivations, {"--kernels", "lanes"}, "its model runs on lanes"},
           {kTwoActivations, {"--kernels", "aten", "--width", "2"}, "it is as wide as pays already"},
           {kTwoActivations, {"--kernels", "aten", "--width", "3"}, "with a like graph's trials it would be too large"},
           {"width: [8, 9]", {"--kernels", "aten"}, "no array with room matches half of its graph"}}) {
    EXPECT_THAT(plan_of(parameters, flags),
                AllOf(HasSubstr("Apart:   2 arrays with one graph: " + why), Not(HasSubstr("graphs"))));
  }
}

TEST(PartialArray, OfEveryNormTrainsEachTrialAsItWouldAlone) {
  const std::string yaml = kClasses + R"(
method: grid
layers: [{linear: 8}, {norm: {name: $norm, groups: 2}}, relu]
parameters: {model: layers, norm: [batch_norm, group_norm, layer_norm, none], optimizer: sgd, lr: 0.1, epochs: 1})";
  const Folder together, alone;
  together.sweep(yaml, {"--kernels", "aten"});
  alone.sweep(yaml, {"--kernels", "aten", "--width", "1"});
  EXPECT_EQ(cell(together, "SELECT group_concat(width) FROM arrays"), "4");
  const std::string sql = "SELECT value FROM metrics WHERE name = 'val_loss' ORDER BY trial";
  const std::vector<std::string> got = column(together.query(sql), "value"), wanted = column(alone.query(sql), "value");
  ASSERT_EQ(got.size(), 4);
  for (size_t trial = 0; trial < got.size(); ++trial) {
    EXPECT_NEAR(std::stod(got[trial]), std::stod(wanted.at(trial)), 1e-5);
    EXPECT_GT(std::abs(std::stod(got[trial]) - std::stod(got[(trial + 1) % 4])), 1e-3) << "the norms differ";
  }
}

TEST(PartialPlan, TrialsThatDifferOnlyInTheirOptimizerHaveOneGraph) {
  EXPECT_THAT(plan_of("optimizer: [sgd, adam, adadelta]", {"--kernels", "aten"}),
              AllOf(HasSubstr("1 x 3 runs"), Not(HasSubstr("graph"))));
}

}  // namespace
}  // namespace hfta::e2e
