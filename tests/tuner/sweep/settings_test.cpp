#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "search/scheduler.h"
#include "tests/tuner/sweep/reading.h"
#include "tuner/base/text.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/changes.h"
#include "tuner/sweep/keys.h"
#include "tuner/sweep/read_distribution.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Kind = Change::Kind;

const std::string kEverything = R"(
name: wine
method: hyperband
metric: {name: val_rmse, goal: minimize, target: 0.5, summary: best}
run_cap: 50
seed: 3
round_size: 40
data: {path: d/wine.csv, target: 12, task: regression, header: no, test: 0.1, folds: 5, seed: 4}
hyperband: {max_epochs: 16, min_epochs: 2, eta: 2}
early_terminate: {type: hyperband, max_iter: 12, s: 2, eta: 2.5, strict: true}
repeats: 6
patience: 7
steps_per_epoch: 8
time_limit: 1h30m
on_failure: stop
checkpoints: {keep: 9, interval: 0.25}
parameters:
  lr: {min: 0, max: 1}
try_first: [{lr: 0.5}]
)";

void expect_everything(const Sweep& s) {
  EXPECT_EQ(s.name, "wine");
  EXPECT_EQ(s.search, (search::Settings{.method = search::Method::kHyperband,
                                        .space = {{"lr", search::Range()}},
                                        .seed = 3,
                                        .run_cap = 50,
                                        .target = 0.5,
                                        .round_size = 40,
                                        .try_first = {{{"lr", 0.5}}},
                                        .epochs = 20,
                                        .hyperband = {16, 2, 2},
                                        .early_terminate = {{0, 12, 2, 2.5, true}},
                                        .implied = {{"lr", 1e-3}}}));
  EXPECT_EQ(std::tie(s.metric.name, s.metric.summary), std::tuple("val_rmse", Summary::kBest));
  const DataSettings& d = s.data.value();
  EXPECT_EQ(d.path, "sweeps/d/wine.csv");
  EXPECT_EQ(std::tie(d.target, d.task, d.header, d.test, d.folds, d.seed),
            std::tuple("12", TaskKind::kRegression, false, 0.1, 5, 4U));
  EXPECT_EQ(std::tie(s.repeats, s.patience, s.steps_per_epoch, s.time_limit, s.on_failure),
            std::tuple(6, 7, 8, 5400, OnFailure::kStop));
  EXPECT_EQ(std::tie(s.checkpoints.keep, s.checkpoints.interval), std::tuple(9, 0.25));
  EXPECT_THAT(s.notices, IsEmpty());
  EXPECT_THAT(s.warnings, IsEmpty());
}

TEST(Settings, EveryKeyIsReadAndStored) {
  const Sweep sweep = parse_sweep(kEverything, "sweeps/s.yaml");
  expect_everything(sweep);
  EXPECT_EQ(sweep.data->place, "sweeps/s.yaml:8");
  expect_everything(sweep_from_json(to_json(sweep), "a.db"));
}

TEST(Settings, HaveDefaults) {
  const Sweep sweep = parse(with_data("lr: 1", "seed: 5"));
  EXPECT_EQ(sweep.name, "s");
  EXPECT_EQ(sweep.metric.name, "val_loss");
  EXPECT_EQ(sweep.search.goal, search::Goal::kMinimize);
  EXPECT_EQ(sweep.data->seed, 5);
  EXPECT_EQ(sweep.search.round_size, 256);
  EXPECT_EQ(parse(with_data("lr: 1", "", "bayes")).search.round_size, 16);
  EXPECT_EQ(parse(with_data("lr: 1", "metric: val_accuracy")).search.goal, search::Goal::kMaximize);
}

TEST(Settings, RemarkOnWhatMaySurprise) {
  const std::string range = "lr: {min: 0, max: 1}";
  EXPECT_THAT(parse(with_data(range, "run_cap: 9\nprogram: a.py\ncommand: ['${env}']\nproject: p\nentity: e")).notices,
              ElementsAre("s.yaml:6: these keys of Weights & Biases are not used: program, command, project, entity."));
  EXPECT_THAT(parse(with_data("lr: [1, 2]\nwidth: [1, 2]", "run_cap: 10")).notices,
              ElementsAre(HasSubstr("only 4 possible")));
  EXPECT_THAT(parse(with_data(range)).notices, ElementsAre(HasSubstr("until it is stopped")));
  EXPECT_THAT(parse(with_data(range, "run_cap: 16", "bayes")).warnings, ElementsAre(HasSubstr("first round")));
  EXPECT_THAT(parse(with_data(range, "early_terminate: {min_iter: 50}")).warnings,
              ElementsAre(HasSubstr("none stops early")));
  EXPECT_THAT(parse(with_data(range, "metric: {name: val_loss, goal: maximize}")).warnings,
              ElementsAre(HasSubstr("worst trial")));
}

TEST(Settings, AnchorsAndMergeKeysAreExpanded) {
  const Sweep sweep = parse(R"(
shared: {a: &small {min: 0, max: 0.5}, b: &fine {step: 0.1, max: 0.9}}
method: random
data: d.csv
parameters:
  dropout: *small
  label_smoothing: {min: 0.2, <<: [*small, *fine]}
)");
  EXPECT_EQ(sweep.search,
            parse(with_data("dropout: {min: 0, max: 0.5}\nlabel_smoothing: {min: 0.2, max: 0.5, step: 0.1}")).search);
}

TEST(Settings, APastedFileReadsTheSame) {
  const Sweep sweep = parse(
      "```yaml\nmethod:\u00a0grid\u00a0\ndata: {path: d.csv, target: net\u00a0price}\nparameters:\n"
      "\u00a0\u00a0lr: [1,\u00a02]\u00a0\u00a0# two\n```\n");
  EXPECT_THAT(sample(sweep), ElementsAre(R"({"lr":1.0})", R"({"lr":2.0})"));
  EXPECT_EQ(sweep.data->target, "net\u00a0price");
}

TEST(Overrides, SetAnyKey) {
  const std::string file =
      with_data("lr: {min: 0, max: 1}\nwidth: 8\nm: {parameters: {depth: 1}}\nt.epochs: [1]", "run_cap: 9");
  const Sweep sweep = parse_sweep(
      file, "folder/s.yaml",
      std::vector<std::string>{"lr.max=0.5", "parameters.width=null", "m.depth=[2, 3]", "t.epochs=4", "dropout=0.1",
                               "run_cap=null", "seed=2", "data.test=0.1", "metric=train_loss"});
  EXPECT_EQ(sweep.search,
            parse(with_data("lr: {min: 0, max: 0.5}\nm.depth: [2, 3]\nt.epochs: 4\ndropout: 0.1", "seed: 2")).search);
  EXPECT_EQ(sweep.metric.name, "train_loss");
  EXPECT_EQ(sweep.data->test, 0.1);
  EXPECT_EQ(sweep.data->path, "folder/d.csv");
  EXPECT_EQ(parse_sweep(file, "folder/s.yaml", std::vector<std::string>{"data.path=e.csv"}).data->path, "e.csv");
}

TEST(Overrides, ChangeStoredSettingsToo) {
  const Sweep stored =
      parse(with_data("optimizer: [sgd, adam]\nmomentum: [0.5]\nlr: {values: [1], when: {optimizer: sgd}}"));
  const Sweep wanted =
      sweep_from_json(to_json(stored), "a.db", std::vector<std::string>{"momentum=[0.5, 0.9]", "lr.values=[1, 2]"});
  EXPECT_EQ(sample(wanted).size(), 5);
  EXPECT_FALSE(compare(stored, wanted).has(Kind::kConflict));
}

TEST(StoredSettings, StrictIsTrueAsInWandbUnlessTheSweepWasStoredWithout) {
  const auto file = [](const std::string& more) {
    return parse(with_data("lr: 0.1", "image_uri: a/b\nearly_terminate: {min_iter: 3" + more + "}"));
  };
  EXPECT_TRUE(file("").search.early_terminate->strict);
  const Sweep stored = sweep_from_json(to_json(file(", strict: false")), "a.db");
  const Changes changes = compare(stored, file(""));
  EXPECT_THAT(changes.fields, IsEmpty());
  EXPECT_FALSE(changes.extended.search.early_terminate->strict);
  EXPECT_TRUE(compare(stored, file(", strict: true")).has(Kind::kConflict));
}

TEST(StoredSettings, OnlyAnOverrideLowersKeep) {
  const Sweep stored = parse(with_data("lr: 0.1", "checkpoints: {keep: 9}"));
  const auto kept = [&](const std::string& rest, const std::vector<std::string>& overrides) {
    return compare(stored, parse(with_data("lr: 0.1", rest), overrides)).extended.checkpoints.keep;
  };
  EXPECT_EQ(kept("", {}), 9);
  EXPECT_EQ(kept("checkpoints: {keep: 2}", {"checkpoints.interval=5"}), 9);
  EXPECT_EQ(kept("checkpoints: {keep: 12}", {}), 12);
  EXPECT_EQ(kept("checkpoints: {keep: 12}", {"checkpoints.keep=1"}), 1);
  EXPECT_EQ(kept("", {"checkpoints={keep: 3}"}), 3);
}

TEST(StoredSettings, KeepTheDefaultsThatTheyWereMadeWith) {
  Sweep old = parse(with_data("optimizer: [adam, adamw]"));
  old.defaults["adamw.weight_decay"] = 0.5;
  old.defaults["epochs"] = int64_t{3};
  old.defaults.erase("rho");  // As if it was added later.
  const Sweep stored = sweep_from_json(to_json(old), "a.db");
  const Changes changes = compare(stored, parse(with_data("optimizer: [adam, adamw]")));
  EXPECT_THAT(changes.fields, IsEmpty());
  for (const Sweep& sweep : {stored, changes.extended}) {
    const TrialSettings settings = trial_settings(sweep, {{"optimizer", "adamw"}});
    EXPECT_EQ(std::tie(settings.weight_decay, settings.epochs, settings.rho), std::tuple(0.5, 3, 0.9));
  }
}

// Each change's text, after a sign for its kind.
std::vector<std::string> changes(const std::string& before, const std::string& after) {
  std::vector<std::string> lines;
  for (const Change& change : compare(parse(before), parse(after)).fields) {
    lines.push_back((change.kind == Kind::kHarmless    ? "= "
                     : change.kind == Kind::kExtension ? "+ "
                                                       : "! ") +
                    change.text);
  }
  return lines;
}

TEST(Changes, CommentsOrderAndSpellingAreNone) {
  EXPECT_THAT(changes(with_data("lr: [1e-3, 1]\nwidth: 8"),
                      with_data("width: {value: 8.0} # wide\nlr: {values: [0.001, 1.0]}", "seed: 0\nproject: p")),
              IsEmpty());
}

TEST(Changes, AreNamedFieldByField) {
  EXPECT_THAT(changes(with_data("lr: [0.1]\nwidth: [8, 16]", "run_cap: 5"),
                      with_data("lr: [0.1, 0.2]\nwidth: 8\ndropout: 0.5", "run_cap: 9\ntime_limit: 1m\npatience: 2")),
              ElementsAre("! patience: not set -> 2", "+ run_cap: 5 -> 9", "= time_limit: not set -> 60.0",
                          "! parameters.dropout: not set -> 0.5", "+ parameters.lr: 0.1 -> [0.1,0.2]",
                          "! parameters.width: [8,16] -> 8"));
}

TEST(Changes, OnlyAWiderSpaceExtends) {
  const auto extends = [](const std::string& before, const std::string& after) {
    const Changes found = compare(parse(with_data(before)), parse(with_data(after)));
    return found.has(Kind::kExtension) && !found.has(Kind::kConflict);
  };
  EXPECT_TRUE(extends("lr: {min: 0.1, max: 1}", "lr: {min: 0, max: 1}"));
  EXPECT_FALSE(extends("lr: {min: 0.1, max: 1}", "lr: {min: 0, max: 0.9}"));
  EXPECT_TRUE(extends("lr: [0.1, 0.5]", "lr: {min: 0, max: 1}"));
  EXPECT_FALSE(extends("lr: {min: 0, max: 1}", "lr: [0, 1]"));
  EXPECT_TRUE(extends("seed: {min: 0, max: 1e12, step: 4}", "seed: {min: 0, max: 1e12, step: 2}"));
  EXPECT_FALSE(extends("seed: {min: 0, max: 12, step: 4}", "seed: {min: 0, max: 12, step: 3}"));
  EXPECT_TRUE(extends("optimizer: adam", "optimizer: [adam, sgd]\nmomentum: [0.9]\nnesterov: true"));
  EXPECT_FALSE(extends("optimizer: [adam, sgd]", "optimizer: [adam, sgd]\nmomentum: [0.9]"));
  EXPECT_FALSE(extends("width: [1, 2]\nlr: [1]", "width: [1, 2]\nlr: {values: [1, 2], when: {width: 1}}"));
}

TEST(Changes, ADefaultCanBeSpeltOutOrWidened) {
  const std::string before = with_data("width: 8", "", "grid");
  EXPECT_THAT(changes(before, with_data("width: 8\ndepth: 2", "", "grid")),
              ElementsAre("= parameters.depth: not set -> 2"));
  EXPECT_THAT(changes(before, with_data("width: 8\ndepth: 3", "", "grid")),
              ElementsAre("! parameters.depth: not set -> 3"));
  // The default of lr is not the same for both optimizers.
  EXPECT_THAT(changes(with_data("optimizer: [adam, rmsprop]"), with_data("optimizer: [adam, rmsprop]\nlr: [0.001, 1]")),
              ElementsAre("! parameters.lr: not set -> [0.001,1.0]"));

  std::vector<search::Trial> trials = search::make_scheduler(parse(before).search)->decide({}).add;
  trials.at(0).state = search::State::kComplete;
  const Changes wider =
      compare(parse(before), parse(with_data("width: 8\noptimizer: [adam, sgd]\nmomentum: 0.9", "", "grid")));
  EXPECT_FALSE(wider.has(Kind::kConflict));
  const auto added =
      search::make_scheduler(sweep_from_json(to_json(wider.extended), "a.db").search)->decide(trials).add;
  ASSERT_EQ(added.size(), 1);
  EXPECT_EQ(to_json(added[0].params), R"({"momentum":0.9,"optimizer":"sgd","width":8})");
}

TEST(Manual, NamesEveryKey) {
  const std::string manual =
      read_text(HFTA_SOURCE_DIR "/docs/sweep-files.md") + read_text(HFTA_SOURCE_DIR "/docs/migrating.md");
  std::vector<std::string> names = top_level_keys();
  for (const ParameterSpec& spec : catalog()) names.push_back(spec.name);
  for (const std::string& name : range_names()) names.push_back(name);
  for (const std::string& name : names) EXPECT_NE(manual.find("`" + name + "`"), std::string::npos) << name;
}

TEST(Settings, ThoseOfATableAreReadAndStored) {
  const Sweep read = parse(R"(
method: grid
metric: {name: val_f1, also: [val_auc, val_accuracy]}
data: {path: d.csv, separator: ";", decimal: comma, dates: day_first, missing: [-999, n.d., ""], positive: 1,
       columns: {zip: category, 3: ignore}, class_weights: {1: 2.5}, order_by: day}
parameters: {lr: 0.1}
)");
  for (const Sweep& sweep : {read, sweep_from_json(to_json(read), "db")}) {
    const DataSettings& data = sweep.data.value();
    EXPECT_EQ(sweep.search.goal, search::Goal::kMaximize);
    EXPECT_THAT(sweep.metric.also, ElementsAre("val_auc"));
    EXPECT_EQ(std::tuple(data.separator, data.decimal, data.dates), std::tuple(';', ',', DateOrder::kDayFirst));
    EXPECT_THAT(data.missing, ElementsAre("-999", "n.d."));
    EXPECT_THAT(data.columns, ElementsAre(std::pair("3", ColumnUse::kIgnore), std::pair("zip", ColumnUse::kCategory)));
    EXPECT_THAT(data.class_weights, ElementsAre(std::pair("1", 2.5)));
    EXPECT_EQ(std::tuple(data.positive, data.order_by, data.in_order), std::tuple("1", "day", true));
  }
}

}  // namespace
}  // namespace hfta::tuner
