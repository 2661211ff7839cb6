#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/sweep/reading.h"
#include "tuner/sweep/changes.h"
#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

TEST(ModelChoice, DefaultsAreThePapers) {
  const auto sizes = [](const std::string& model) {
    const TrialSettings trial = trial_settings(parse(with_data("model: " + model)), {{"model", model}});
    return to_json(model_sizes(trial)) + " " + std::to_string(trial.batch_size);
  };
  EXPECT_EQ(sizes("resnet18"), R"({"depth":2,"width":64} 128)");
  EXPECT_EQ(sizes("mobilenet_v3"), R"({"dropout":0.2,"width_multiplier":1.0} 1024)");
  EXPECT_EQ(sizes("transformer"), R"({"depth":2,"dropout":0.0,"feedforward":128,"heads":2,"width":128} 32)");
  EXPECT_EQ(sizes("bert"), R"({"depth":8,"dropout":0.1,"feedforward":2048,"heads":8,"width":512} 32)");
  EXPECT_EQ(sizes("dcgan"), R"({"latent":100,"width":64} 128)");

  const Sweep gan = parse(with_data("model: dcgan\nlr: 0.1\ngenerator_beta1: 0.3"));
  EXPECT_EQ(gan.metric.name, "val_energy_distance");
  const TrialSettings trial = trial_settings(gan, {{"model", "dcgan"}, {"lr", 0.1}, {"generator_beta1", 0.3}});
  EXPECT_EQ(std::tuple(trial.generator_lr, trial.beta1, trial.generator_beta1), std::tuple(0.1, 0.5, 0.3));
}

TEST(ModelChoice, AModelWithNoDepthKeepsItsWidthBesideOneThatHas) {
  EXPECT_THAT(sample(parse(with_data("model: [mlp, lenet]\ndepth: 1\nwidth: 8", "", "grid"))),
              UnorderedElementsAre(R"({"depth":1,"model":"mlp","width":8})", R"({"model":"lenet","width":8})"));
}

TEST(ModelChoice, ASweepStoredWhenOnlyMlpsHadAWidthIsUnchanged) {
  const Sweep stored = parse(with_data("model: mlp\nwidth: {values: [8, 9], when: {model: mlp}}"));
  EXPECT_TRUE(compare(stored, parse(with_data("model: mlp\nwidth: [8, 9]"))).fields.empty());
}

TEST(ModelChoice, LayersTakeTypedParametersAndAreStored) {
  const Sweep sweep =
      parse(with_data("model: layers\nfilters: {min: 2, max: 3}\ndropout: {min: 0, max: 1}",
                      "layers: [{conv: {channels: $filters, stride: 2}}, GELU, {dropout: $dropout}]\n"));
  const Sweep stored = sweep_from_json(to_json(sweep), "a.db");
  EXPECT_EQ(to_json(stored), to_json(sweep));
  EXPECT_THAT(sample(stored, 1)[0], testing::ContainsRegex(R"("dropout":0\.[0-9]+,"filters":[23],)"));
  const LayerList layers =
      trial_settings(stored, {{"model", "layers"}, {"filters", int64_t{3}}, {"dropout", 0.25}}).layers;
  ASSERT_EQ(layers.size(), 3);
  EXPECT_EQ(to_json(layers[0].values), R"({"bias":true,"channels":3,"groups":1,"kernel":3,"padding":0,"stride":2})");
  EXPECT_EQ(to_json(layers[1].values) + to_json(layers[2].values), R"({"name":"gelu"}{"rate":0.25})");
  EXPECT_TRUE(
      compare(stored, sweep_from_json(to_json(sweep), "a.db",
                                      std::vector<std::string>{"layers=[{conv: $filters}, {dropout: $dropout}]"}))
          .has(Change::Kind::kConflict));
}

TEST(ModelChoice, MistakesAreNamed) {
  const auto with_layers = [](const std::string& layers, const std::string& parameters = "") {
    return refusal(with_data("model: layers" + parameters, "layers: " + layers + "\n"));
  };
  EXPECT_THAT(with_layers("[{linear: $n}]"), HasSubstr("$n, which is not a parameter"));
  EXPECT_THAT(with_layers("[{linear: $n}]", "\nn: [0]"), HasSubstr("at least 1"));
  EXPECT_THAT(with_layers("[{linear: $n}, {dropout: $n}]", "\nn: 1"), HasSubstr("two types"));
  EXPECT_THAT(with_layers("[{dropout: $lr}]", "\nlr: 0.1"), HasSubstr("another meaning"));
  EXPECT_THAT(with_layers("[{linear: $n}]", "\nlr: [1, 2]\nn: {value: 2, when: {lr: 1}}"),
              HasSubstr("cannot have a `when`"));
  EXPECT_THAT(with_layers("[{linear: [4, 8]}]"), HasSubstr("write $NAME"));
  EXPECT_THAT(with_layers("[conv]"), HasSubstr("has no `channels`"));
  EXPECT_THAT(with_layers("[maxpool]"), HasSubstr("max_pool"));
  EXPECT_THAT(refusal(with_data("model: layers")), HasSubstr("none are listed"));
  EXPECT_THAT(refusal(with_data("lr: 1", "layers: [relu]\n")), HasSubstr("no trial uses these layers"));
  EXPECT_THAT(refusal(with_data("model: [bert, transformer]")), HasSubstr("cannot be compared"));
  EXPECT_THAT(refusal(with_data("model: lenet\nheads: 2")), HasSubstr("no trial uses heads"));
  EXPECT_THAT(refusal(with_data("model: bert"), {"data.flip=true"}), HasSubstr("bert has no use for data.flip"));
  EXPECT_THAT(refusal(with_data("lr: 1"), {"data.context=8"}), HasSubstr("`model: transformer`"));
  EXPECT_THAT(refusal(with_data("lr: 1"), {"data.test=held.csv"}), HasSubstr("write `test_path`"));
  EXPECT_THAT(refusal(with_data("lr: 1"), {"data.test=0.1", "data.test_path=t.csv"}),
              HasSubstr("both test and test_path"));
}

}  // namespace
}  // namespace hfta::tuner
