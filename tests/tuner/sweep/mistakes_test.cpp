#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/sweep/reading.h"
#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

struct Mistake {
  std::string file;
  int line;
  const char* cause;
  const char* fix;
};

void expect_refused(const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    const std::string message = refusal(mistake.file);
    const size_t end_of_cause = std::min(message.find('\n'), message.size());
    SCOPED_TRACE(mistake.file.substr(0, 200));
    EXPECT_THAT(message, StartsWith("s.yaml:" + std::to_string(mistake.line) + ": "));
    EXPECT_THAT(message.substr(0, end_of_cause), HasSubstr(mistake.cause));
    EXPECT_THAT(message.substr(end_of_cause), HasSubstr(mistake.fix));
  }
}

// A file with more top-level keys, from line 5.
std::string with(const std::string& keys) { return with_data("lr: 0.1", keys); }

TEST(Mistakes, InYaml) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i) {
    bomb += "a" + std::to_string(i) + ": &a" + std::to_string(i) + " [";
    for (int j = 0; j < 10; ++j) bomb += "*a" + std::to_string(i - 1) + ",";
    bomb += "]\n";
  }
  expect_refused({
      {"", 1, "empty", "`method`"},
      {"a,b\n1,2\n", 1, "not a sweep file", "`parameters`"},
      {with_data("lr: 0.1\nwidth: 3\nlr: 0.2"), 6, "\"lr\" is repeated: it is also at s.yaml:4", "Keep one"},
      {with("method: grid"), 5, "also at s.yaml:1", "Keep one"},
      {"method: grid\nparameters:\n\tlr: 1\n", 3, "tab", "spaces"},
      {with_data("lr: [0.1, 0.2\nwidth: 3"), 4, "not valid YAML", "Close the bracket"},
      {with_data("lr: 0.1\n width: 3"), 5, "not valid YAML", "indentation"},
      {with("name: \"open\nrun_cap: 3\n"), 5, "quote", "Close"},
      {with("name: \"C:\\data\""), 5, "not valid YAML", "single quotes"},
      {with_data("lr: *rates"), 4, "anchor", "&name"},
      {with_data("lr: &a [*a]"), 4, "its own anchor", "Write the value out"},
      {with_data("lr: {<<: 3}"), 4, "merges mappings", "<<: *name"},
      {with("---\nmethod: grid"), 6, "second YAML document", "one sweep"},
      {with_data("lr: " + std::string(100, '[') + std::string(100, ']')), 4, "nested", "Flatten"},
      {bomb, 6, "too many values", "step"},
  });
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(Mistakes, PastTheLimits) {
  const auto nested = [](int depth) {
    return without_data("a: {value: " + repeated("[", depth) + repeated("]", depth) + "}");
  };
  EXPECT_EQ(refusal(nested(62)), "accepted");
  EXPECT_THAT(refusal(nested(63)), HasSubstr("more than 64 levels"));
  expect_refused({
      {with_data("lr: " + repeated("[", 100'000)), 4, "nested", "Flatten"},
      {with_data("lr: [" + repeated("1,", 600'000) + "]"), 4, "too many values", "600000"},
      {"a: &a " + repeated("x", 100'000) + "\nb: [" + repeated("*a,", 400) + "]", 2, "too many values", "32 MiB"},
      {"a: &a " + repeated("[", 40) + repeated("]", 40) + "\nb: " + repeated("[", 40) + "*a" + repeated("]", 40), 2,
       "nested", "Flatten"},
      {with("try_first: [" + repeated("1,", 10'001) + "]"), 5, "more than 10000 items", "Split"},
      {with("layers: [" + repeated("relu,", 10'001) + "]"), 5, "more than 10000 layers", "Python"},
      {with_data("lr: {value: 1, when: {width: [" + repeated("1,", 1'001) + "]}}"), 4, "more than 1000 values",
       "`not`"},
  });
}

TEST(Mistakes, InSettings) {
  expect_refused({
      {with("run_cpa: 3"), 5, "unknown key \"run_cpa\"", "Did you mean \"run_cap\"?"},
      {with("n_trials: 3"), 5, "unknown key", "\"run_cap\""},
      {with("folds: 3"), 5, "unknown key", "under `data`"},
      {with("epochs: 3"), 5, "unknown key", "under `parameters`"},
      {with("target: y"), 5, "unknown key", "under `data` or `metric`"},
      {with("metric:\n  name: val_loss\n  run_cap: 3"), 7, "unknown key \"run_cap\" in metric", "to the top level"},
      {"method: grid\ndata: {path: a, batch_size: 8}", 2, "unknown key", "under `parameters`"},
      {with("run_cap: 0"), 5, "at least 1", "range"},
      {with("run_cap: 2.5"), 5, "whole number", "like 32"},
      {with("seed: 99999999999999999999"), 5, "2^63", "smaller"},
      {with("time_limit: soon"), 5, "length of time", "30m"},
      {with("time_limit: 1h30"), 5, "length of time", "1h30m"},
      {with("metric: {name: val_acuracy}"), 5, "val_acuracy", "Did you mean \"val_accuracy\"?"},
      {with("metric:\n  name: val_loss\n  goal: minimise"), 7, "minimise", "\"minimize\""},
      {with("metric: {goal: minimize}"), 5, "no name", "val_loss"},
      {with("hyperband: {eta: 1}"), 5, "eta must be at least 2", "range"},
      {with("hyperband: {min_epochs: 10, max_epochs: 9}"), 5, "above max_epochs", "Lower"},
      {with("early_terminate: {type: hyperband, max_iter: 27}"), 5, "when to stop", "max_iter and s"},
      {with("early_terminate: {min_iter: 1, eta: 1}"), 5, "above 1", "range"},
      {with("early_terminate: {type: median, min_iter: 1}"), 5, "median", "hyperband"},
      {with("checkpoints: 3"), 5, "must be a mapping", "keep, interval"},
      {with("try_first: [{width: 3}]"), 5, "not under `parameters`", "Add it"},
      {with("try_first: [{lr: -3}]"), 5, "at least 0", "range"},
      {with_data("optimizer: [sgd, adam]\nmomentum: 0.9", "try_first: [{momentum: 0.5}]"), 6, "only when",
       "Set optimizer"},
      {with_data("lr: 1", "", "baye"), 1, "baye", "\"bayes\""},
      {"parameters: {a: 1}", 1, "no method", "grid"},
      {"method: grid", 1, "no parameters", "Add"},
      {"method: grid\ndata: {target: y}", 2, "no path", "path:"},
      {"method: grid\ndata: {path: a, validation: 20%}", 2, "a number", "fraction"},
      {"method: grid\ndata: {path: a, validation: pets/val}", 2, "a share of the rows", "validation_path"},
      {"method: grid\ndata: {path: a, group_by: g, order_by: d}", 2, "by group or in order", "Keep one"},
      {"method: grid\ndata: {path: a, columns: [zip]}", 2, "must map columns", "zip: category"},
      {"method: grid\ndata: {path: a, class_weights: [1, 9]}", 2, "cannot be a list", "balanced"},
      {"method: grid\ndata: {path: a, test: 0.8}", 2, "no rows to train on", "less than 1"},
  });
}

TEST(Mistakes, InParameters) {
  expect_refused({
      {with_data("weight_decy: 0.1"), 4, "unknown parameter \"weight_decy\"", "Did you mean \"weight_decay\"?"},
      {with_data("learning_rate: 0.1"), 4, "unknown parameter", "Did you mean \"lr\"?"},
      {with_data("steps_per_epoch: 10"), 4, "unknown parameter", "to the top level"},
      {with_data("folds: 5"), 4, "unknown parameter", "under `data`"},
      {with_data("layers: 5"), 4, "unknown parameter", "Did you mean \"depth\"?"},
      {with_data("lr: 0.1\nopt.lr: 0.2"), 5, "also at s.yaml:4", "Keep one"},
      {with_data("- lr: 0.1"), 3, "must be a mapping", "without a dash"},
      {with_data("lr:\nwidth: 3"), 4, "no values", "indent"},
      {with_data("lr:\nmin: 0\nmax: 1"), 5, "unknown parameter", "Indent it under"},
      {with_data("lr: {min: 0.1, max: 1, log: true}"), 4, "unknown key", "log_uniform_values"},
      {with_data("lr: {low: 0.1, high: 1}"), 4, "unknown key", "`min` and `max`"},
      {with_data("lr: []"), 4, "at least one", "values"},
      {with_data("lr: 0,01"), 4, "a number", "point"},
      {with_data("lr:\n  - 0.1\n  - -0.1"), 6, "at least 0", "range"},
      {with_data("lr: .nan"), 4, "a number", "1e-3"},
      {with_data("lr: .inf"), 4, "finite", "1e-3"},
      {with_data("lr: {value: [1, 2]}"), 4, "is a list", "`values`"},
      {with_data("lr: {vaules: [1, 2]}"), 4, "unknown key", "\"values\""},
      {with_data("lr: {min:0, max:1}"), 4, "unknown key", "space after the colon"},
      {with_data("lr: {values: [1], min: 0}"), 4, "unknown key \"min\"", "probabilities"},
      {with_data("lr: {min: 0}"), 4, "no `max`", "both"},
      {with_data("lr: {min: 1, max: 0.1}"), 4, "above its max", "Swap"},
      {with_data("lr: {distribution: loguniform, min: 1e-4, max: 1}"), 4, "loguniform", "log_uniform_values"},
      {with_data("lr: {distribution: log_uniform_values, min: 0, max: 1}"), 4, "min above 0", "1e-6"},
      {with_data("lr: {distribution: uniform, min: 0, max: 1, q: 0.1}"), 4, "no q", "q_uniform"},
      {with_data("lr: {distribution: normal, mu: -9}"), 4, "almost no draw", "Move"},
      {with_data("lr: {values: [1, 2], probabilities: [1]}"), 4, "2 values", "one probability"},
      {with_data("lr: {min: 0, max: 1}", "", "grid"), 4, "a grid needs", "step"},
      {with_data("width: {distribution: log_uniform, min: 16, max: 1024}"), 4, "exponents of e", "log_uniform_values"},
      {with_data("width: {min: 1, max: 10, step: 0}"), 4, "step of width must be above 0", "range"},
      {with_data("dropout: {min: 0, max: 1, step: 0}"), 4, "above 0", "range"},
      {with_data("dropout: {min: 0, max: 50}"), 4, "at most 1", "range"},
      {with_data("beta2: [0.9, 1]"), 4, "below 1", "range"},
      {with_data("beta2: {distribution: log_uniform, min: 0, max: 0}"), 4, "below 1", "range"},
      {with_data("width: 0.5"), 4, "whole number", "32"},
      {with_data("optimizer: adma"), 4, "adma", "Did you mean \"adam\"?"},
      {with_data("optimizer: {min: 0, max: 1}"), 4, "not a number", "`values`"},
      {with_data("optimizer: adam\nmomentum: 0.9"), 5, "no trial uses momentum", "Remove momentum"},
      {with_data("momentum: 0.9"), 4, "optimizer is sgd or rmsprop", "By default, optimizer is adam"},
      {with_data("optimizer: sgd\nnesterov: true"), 5, "momentum is not 0", "momentum is 0"},
      {with_data("epochs: 3", "", "hyperband"), 4, "cannot be a parameter", "max_epochs"},
      {with_data("width: 3\nlr: {value: 1, when: {widht: 3}}"), 5, "not a parameter", "\"width\""},
      {with_data("width: 3\nlr: {value: 1, when: {width: 4}}"), 5, "no trial uses lr", "Remove"},
      {without_data("a: {value: 1, when: {b: 1}}\nb: {value: 1, when: {a: 1}}"), 4, "circle", "Remove a `when`"},
  });
}

TEST(Mistakes, AVastGridIsRefusedAtOnceUnlessItHasARunCap) {
  const std::string parameters = "width: {min: 1, max: 1000000}\nseed: {min: 1, max: 1000000}";
  EXPECT_THAT(
      [&] { check_runnable(parse(with_data(parameters, "", "grid"))); },
      ThrowsMessage<InputError>(AllOf(HasSubstr("s.yaml:1: the grid has 1000000000000 points"), HasSubstr("run_cap"))));
  const Sweep capped = parse(with_data(parameters, "run_cap: 5", "grid"));
  EXPECT_NO_THROW(check_runnable(capped));
  EXPECT_THAT(capped.notices, testing::ElementsAre(HasSubstr("5 of them are drawn at random")));
}

TEST(Mistakes, ASweepWithoutDataCannotRun) {
  EXPECT_THAT([] { check_runnable(parse(without_data("a: 1"))); }, ThrowsMessage<InputError>(HasSubstr("no data")));
}

TEST(Mistakes, TheMetricAndParametersMustSuitTheTask) {
  const Sweep accuracy = parse(with("metric: val_accuracy"));
  EXPECT_NO_THROW(check_task(accuracy, TaskKind::kClassification));
  EXPECT_THAT([&] { check_task(accuracy, TaskKind::kRegression); },
              ThrowsMessage<InputError>(StartsWith("s.yaml:5: regression has no val_accuracy.\nUse val_rmse")));
  EXPECT_THAT(refusal(with_data("label_smoothing: 0.1"), {"data.task=regression"}),
              StartsWith("s.yaml:4: no trial uses"));
}

TEST(Mistakes, ATableIsNotASweepFile) {
  EXPECT_THAT([] { (void)parse_sweep("a,b\n1,2\n", "d.csv.gz"); },
              ThrowsMessage<InputError>(HasSubstr("`data: d.csv.gz`")));
}

TEST(Mistakes, InOverrides) {
  EXPECT_THAT(refusal(with(""), {"run_cap"}), StartsWith("the override run_cap: this is not KEY=VALUE"));
  EXPECT_THAT(refusal(with(""), {"run_cap=x"}), StartsWith("the override run_cap=x: run_cap must be a whole number"));
  EXPECT_THAT(refusal(with(""), {"runcap=3"}), HasSubstr("Did you mean \"run_cap\"?"));
  EXPECT_THAT(refusal(with(""), {"widht=3"}), HasSubstr("Did you mean \"width\"?"));
  EXPECT_THAT(refusal(with(""), {"lr=[1,"}), StartsWith("the override lr=[1,: this is not valid YAML"));
}

}  // namespace
}  // namespace hfta::tuner
