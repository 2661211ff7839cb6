#include <csignal>
#include <set>

#include "tests/e2e/sweeps.h"
#include "tests/tuner/data/image/npy.h"

namespace hfta::e2e {
namespace {

namespace fs = std::filesystem;

const std::string kShort = kClasses + "method: grid\nparameters: {width: 8, lr: [0.01, 0.03], epochs: 2}\n";

// Its epochs are long enough that a stop is almost surely inside one.
const std::string kLong = R"(
method: grid
data: {path: classes.csv, test: 0.1}
metric: {name: val_loss, goal: minimize}
steps_per_epoch: 103
parameters: {width: 8, dropout: 0.1, lr: [0.001, 0.002, 0.003], epochs: 50}
)";

const std::vector<Row>& unbroken_results() {
  static const std::vector<Row> rows = [] {
    const Folder folder;
    folder.sweep(kLong);
    return stored_results(folder);
  }();
  return rows;
}

// With a checkpoint at every step, training waits for the disk, and so cannot end before the signal comes.
Outcome interrupt_long_sweep(const Folder& folder, int signal) {
  folder.write("sweep.yaml", kLong + "checkpoints: {interval: 0}");
  Process process(folder.path(), {"run", "sweep.yaml", "--threads", "1"});
  EXPECT_TRUE(process.run_until([&] { return cell(folder, "SELECT max(epochs) > 0 FROM trials") == "1"; }));
  process.signal(signal);
  return process.wait();
}

TEST(Resume, AFinishedSweepTrainsNothingAndSaysSo) {
  const Folder folder;
  folder.sweep(kShort);
  const std::vector<Row> before = stored_results(folder);
  const std::string arrays = cell(folder, "SELECT count(*) FROM arrays");
  for (const Outcome& again : {folder.succeed({"resume"}), folder.sweep("# A comment changes nothing.\n" + kShort)}) {
    EXPECT_THAT(again.err, AllOf(HasSubstr("nothing to train"), Not(HasSubstr("Trained")), Not(HasSubstr("changes"))));
    EXPECT_THAT(again.out, HasSubstr("COMPLETE"));
  }
  EXPECT_TRUE(same_rows(stored_results(folder), before));
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM arrays"), arrays);
}

TEST(Resume, CtrlCStopsAndAMovedFolderGoesOnWithoutItsSweepFile) {
  const Folder before;
  const Outcome stopped = interrupt_long_sweep(before, SIGINT);
  EXPECT_EQ(stopped.status, 130);
  EXPECT_THAT(stopped.err, HasSubstr("hfta-tune resume sweep"));
  EXPECT_EQ(stopped.out, "");
  EXPECT_TRUE(is_under_way(before));
  const int epochs_left = 150 - std::stoi(cell(before, "SELECT sum(epochs) FROM trials"));

  const Folder after;
  fs::remove(before.path() / "sweep.yaml");
  fs::remove_all(after.path());
  fs::rename(before.path(), after.path());
  const Outcome resumed =
      Folder().succeed({"resume", "--db", after.path() / "hfta-tune.db", "--set", "checkpoints.interval=30"});
  EXPECT_THAT(resumed.err, HasSubstr("Trained " + std::to_string(epochs_left) + " epochs"));
  EXPECT_TRUE(same_rows(stored_results(after), unbroken_results()));
}

TEST(Resume, LostAndDamagedCheckpointsCostOnlyTimeAndHalfWrittenOnesAreRemoved) {
  const Folder folder;
  EXPECT_EQ(interrupt_long_sweep(folder, SIGTERM).status, 143);
  const std::vector<std::string> names = stored_checkpoints(folder);
  ASSERT_EQ(names.size(), 3);
  std::string bytes = folder.read(checkpoint_path(folder, names[1]));
  bytes[bytes.size() - 9] ^= 1;
  folder.write(checkpoint_path(folder, names[1]), bytes);
  fs::remove(folder.path() / checkpoint_path(folder, names[2]));
  folder.write(checkpoint_path(folder, "trial0-run0-step1.safetensors.7.hfta-tmp"), "half");

  EXPECT_THAT(folder.succeed({"resume", "--set", "checkpoints.interval=30"}).err,
              AllOf(HasSubstr(names[1]), HasSubstr("again from the first epoch")));
  EXPECT_TRUE(same_rows(stored_results(folder), unbroken_results()));
  EXPECT_EQ(checkpoint_files(folder), stored_checkpoints(folder));
}

TEST(Resume, WeightsGoOnlyWhenAnOverrideLowersKeep) {
  const Folder folder;
  folder.sweep(kShort + "checkpoints: {keep: 1}", {"--set", "checkpoints.keep=all"});
  EXPECT_THAT(folder.succeed({"run", "sweep.yaml"}).err, HasSubstr("Only --set checkpoints.keep=N lowers"));
  folder.succeed({"resume"});
  EXPECT_EQ(checkpoint_files(folder).size(), 2);
  folder.succeed({"resume", "--set", "checkpoints.keep=1"});
  EXPECT_EQ(checkpoint_files(folder).size(), 1);
}

TEST(Resume, AnOlderCopyOfTheDatabaseLeavesTheNewerOnesWeights) {
  const Folder folder;
  folder.sweep(kShort + "checkpoints: {keep: all}");
  const std::string older = folder.read("hfta-tune.db");
  folder.succeed({"resume", "--set", "lr=[0.01, 0.03, 0.1]"});
  const std::string newer = folder.read("hfta-tune.db");
  const std::string weights = folder.succeed({"export", "2", "-o", "-"}).out;

  folder.write("hfta-tune.db", older);  // Its own trial 2 will be another.
  EXPECT_THAT(folder.succeed({"resume", "--set", "lr=[0.01, 0.03, 0.2]"}).err, HasSubstr("1 checkpoint that"));
  EXPECT_TRUE(folder.succeed({"export", "2", "-o", "-"}).out != weights);
  folder.write("hfta-tune.db", newer);
  EXPECT_TRUE(folder.succeed({"export", "2", "-o", "-"}).out == weights);
}

TEST(Resume, ADatabaseThatIsMovedDuringARunEndsItAndGoesOnOnceItIsBack) {
  const Folder folder;
  folder.write("sweep.yaml", kLong + "checkpoints: {interval: 0}");
  Process process(folder.path(), {"run", "sweep.yaml", "--threads", "1"});
  ASSERT_TRUE(process.run_until([&] { return cell(folder, "SELECT max(epochs) > 0 FROM trials") == "1"; }));
  fs::rename(folder.path() / "hfta-tune.db", folder.path() / "moved.db");
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("was moved, replaced or deleted"));
  EXPECT_EQ(cell(folder, "SELECT max(epochs) > 0 FROM trials", "moved.db"), "1");

  fs::rename(folder.path() / "moved.db", folder.path() / "hfta-tune.db");
  EXPECT_THAT(folder.succeed({"resume", "--set", "checkpoints.interval=30"}).err, Not(HasSubstr("warning")));
  EXPECT_TRUE(same_rows(stored_results(folder), unbroken_results()));
}

TEST(Resume, NothingIsStoredOfAnArrayThatIsRewrittenDuringARun) {
  std::vector<float> values(size_t{300} * 1000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 101);
  const auto start = [&](const Folder& folder) {
    folder.write("x.npy", tuner::npy_of({300, 1000}, values));
    folder.write("y.npy", tuner::npy_of({300}, std::vector(values.begin(), values.begin() + 300)));
    folder.write("sweep.yaml",
                 "method: grid\ndata: {path: x.npy, task: regression}\nparameters: {width: 4, epochs: 100}");
  };
  const Folder unbroken;
  start(unbroken);
  unbroken.succeed({"run", "sweep.yaml"});
  for (Arguments run : {Arguments{"run"}, Arguments{"run", "--workers=1"}}) {
    const Folder folder;
    start(folder);
    run.insert(run.end(), {"sweep.yaml", "--set", "checkpoints.interval=0"});
    Process process(folder.path(), run);
    ASSERT_TRUE(process.run_until([&] { return is_under_way(folder); }));
    folder.write("x.npy", "");
    const Outcome outcome = process.wait();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("x.npy: it was rewritten"));
    start(folder);
    folder.succeed({"resume", "--set", "checkpoints.interval=30"});
    EXPECT_TRUE(same_rows(stored_results(folder), stored_results(unbroken)));
  }
}

TEST(Resume, LabelsThatMayBeAmountsNeedATaskUnlessTheSweepIsStored) {
  const Folder folder;
  folder.write("x.npy", tuner::npy_of({200, 2}, std::vector<float>(400, 1)));
  folder.write("sweep.yaml", "method: grid\ndata: x.npy\nparameters: {width: 4, epochs: 1}");
  const auto write_labels = [&](int64_t step) {
    std::vector<int64_t> labels(200);
    for (int64_t row = 0; row < 200; ++row) labels[row] = (row % 40 - 1) * step + 1;
    folder.write("y.npy", tuner::npy_of({200}, labels));
  };
  write_labels(1);
  EXPECT_THAT(folder.succeed({"plan", "sweep.yaml"}).err, HasSubstr("40 classes"));
  write_labels(50);
  EXPECT_THAT(folder.run({"run", "sweep.yaml"}).err, HasSubstr("y.npy: its 40 different whole numbers"));

  folder.succeed({"run", "sweep.yaml", "--set", "data.task=classification"});
  for (const Arguments& command : {Arguments{"resume"}, Arguments{"run", "sweep.yaml"}}) {
    (void)folder.query("UPDATE sweeps SET settings = json_remove(settings, '$.data.task')");  // As it was inferred.
    EXPECT_THAT(folder.succeed(command).err, AllOf(HasSubstr("40 classes"), HasSubstr("nothing to train")));
  }
  EXPECT_EQ(folder.run({"run", "sweep.yaml", "--set", "data.task=regression"}).status, 2);
}

TEST(Resume, APrivateDatabaseHasPrivateCheckpointsJobsAndOutputs) {
  const Folder folder;
  folder.write("hfta-tune.db", "");
  fs::permissions(folder.path() / "hfta-tune.db", fs::perms{0600});
  folder.write("sweep.yaml", kLong + "checkpoints: {interval: 0}");
  Process process(folder.path(), {"run", "sweep.yaml", "--workers=1"});
  ASSERT_TRUE(process.run_until([&] { return is_under_way(folder); }));
  process.signal(SIGKILL);
  process.wait();
  folder.succeed({"report"});
  const auto is_private = [](const fs::path& path) {
    return (fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) == fs::perms::none;
  };
  EXPECT_TRUE(is_private(folder.path() / "sweep-report.html"));
  EXPECT_TRUE(is_private(folder.path() / checkpoint_path(folder, "exchange")));
  for (const fs::path& path : fs::recursive_directory_iterator(folder.path() / "hfta-tune.db.checkpoints")) {
    EXPECT_TRUE(is_private(path)) << path;
  }
}

TEST(Resume, TheTimeLimitCheckpointsInsideAnEpochAndEachResumeGetsAsLongAgain) {
  const Folder folder;
  const Outcome outcome = folder.sweep(kClasses + R"(
method: grid
time_limit: 0.5
steps_per_epoch: 1000000000
checkpoints: {interval: 3600}
parameters: {width: 8, epochs: 1})");
  EXPECT_THAT(outcome.err, HasSubstr("time limit is reached"));
  std::set<std::string> positions = {""};
  for (int resumes = 0; resumes < 20; ++resumes) {  // On a busy machine the time may run out before the first step.
    positions.insert(cell(folder, "SELECT steps FROM runs WHERE checkpoint IS NOT NULL"));
    if (positions.size() == 3) break;
    folder.succeed({"resume"});
  }
  EXPECT_EQ(positions.size(), 3);
  EXPECT_EQ(cell(folder, "SELECT seconds >= 1 AND NOT finished FROM sweeps"), "1");
}

TEST(ChangedInputs, ANewValueIsNamedAndRefusedAndThenExtendsTheSweepOnRequest) {
  const Folder folder;
  folder.sweep(kShort, {"--set", "checkpoints.keep=all"});
  const std::vector<Row> before = stored_results(folder);
  folder.write("sweep.yaml", kClasses + R"(
method: grid
checkpoints: {keep: all}
parameters: {width: 8, lr: [0.003, 0.01, 0.03], epochs: 2})");
  const Outcome refused = folder.run({"run", "sweep.yaml"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("parameters.lr"), HasSubstr("0.003"), HasSubstr("--extend")));
  EXPECT_TRUE(same_rows(stored_results(folder), before));

  EXPECT_THAT(folder.succeed({"run", "sweep.yaml", "--extend"}).err, HasSubstr("Trained 2 epochs"));
  EXPECT_TRUE(same_rows(stored_results(folder, 1, "trial < 2"), before));
  EXPECT_EQ(cell(folder, "SELECT group_concat(value) FROM params WHERE trial >= 2 AND name = 'lr'"), "0.003");

  const Outcome conflict = folder.run({"run", "sweep.yaml", "--extend", "--set", "seed=1", "--set", "data.test=0.1"});
  EXPECT_EQ(conflict.status, 2);
  EXPECT_THAT(conflict.err, AllOf(HasSubstr("seed: 0 -> 1"), HasSubstr("data.test"), HasSubstr("nothing was changed")));
}

TEST(ChangedInputs, MoreTrialsEndAsIfTheyHadBeenAskedForFromTheStart) {
  const Folder folder;
  const std::string yaml = kClasses + R"(
method: random
checkpoints: {keep: 2}
parameters: {width: 8, lr: {min: 0.001, max: 0.05}, epochs: 2})";
  folder.sweep(yaml, {"--kernels", "lanes", "--width", "3", "--set", "run_cap=5"});
  EXPECT_THAT(folder.succeed({"resume", "--set", "run_cap=12"}).err,
              AllOf(HasSubstr("run_cap: 5 -> 12"), HasSubstr("Trained 14 epochs")));
  EXPECT_EQ(cell(folder, "SELECT max(slot) FROM members"), "2") << "resume keeps the width";
  folder.sweep(yaml, {"--kernels", "lanes", "--set", "run_cap=12", "--set", "name=whole"});
  EXPECT_TRUE(same_rows(stored_results(folder, 1), stored_results(folder, 2)));
}

TEST(ChangedInputs, OtherDataIsNamedAndRefusedAndMovedDataCanBePointedAt) {
  const Folder folder;
  folder.sweep(kShort);
  const std::string table = folder.read("classes.csv");
  folder.write("classes.csv", table + "0.1,0.2,0.3,0.4,red\n");
  for (const Outcome& refused : {folder.run({"resume"}), folder.run({"run", "sweep.yaml", "--extend"})}) {
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr("classes.csv no longer holds the table"));
  }
  fs::remove(folder.path() / "classes.csv");
  const Outcome missing = folder.run({"resume"});
  EXPECT_EQ(missing.status, 2);
  EXPECT_THAT(missing.err, AllOf(HasSubstr("classes.csv"), HasSubstr("--set data.path=")));

  folder.write("elsewhere/copy.csv", table);
  folder.succeed({"resume", "--set", "data.path=elsewhere/copy.csv"});
  EXPECT_EQ(cell(folder, "SELECT data_relative_path FROM sweeps"), "elsewhere/copy.csv");
}

TEST(ChangedInputs, SpellingOutWhatWasInferredChangesNothing) {
  const Folder folder;
  folder.sweep(kShort);
  const std::vector<Row> before = stored_results(folder);
  folder.succeed({"run", "sweep.yaml", "--set", "data.task=classification", "--set", "data.target=5"});
  EXPECT_EQ(stored_results(folder), before);
  const Outcome other = folder.run({"run", "sweep.yaml", "--set", "data.target=1", "--set", "metric=val_loss"});
  EXPECT_EQ(other.status, 2);
  EXPECT_THAT(other.err, testing::ContainsRegex("Undo the change to.*data.target"));
}

TEST(Resume, RetryTrainsOnlyTheTrialsThatFailed) {
  const Folder folder;
  folder.sweep(kShort, {"--kernels", "lanes"});
  const std::vector<Row> before = stored_results(folder);
  // As if trial 1 had run out of memory in its second epoch, on a machine that has more now.
  fs::remove(folder.path() / checkpoint_path(folder, stored_checkpoints(folder).at(1)));
  for (const char* sql : {"UPDATE trials SET state = 'FAIL', epochs = 1 WHERE trial = 1",
                          "UPDATE runs SET state = 'FAIL', failure = 'no memory', checkpoint = NULL WHERE trial = 1",
                          "DELETE FROM metrics WHERE trial = 1 AND epoch = 2"}) {
    (void)folder.query(sql);
  }
  EXPECT_THAT(folder.succeed({"resume"}).err, HasSubstr("nothing to train"));
  EXPECT_THAT(folder.succeed({"resume", "--retry-failed"}).err, HasSubstr("Trained 2 epochs"));
  EXPECT_TRUE(same_rows(stored_results(folder), before));
}

TEST(Sharing, ReadersSeeProgressASecondWriterIsRefusedAndADeadOneBlocksNobody) {
  const Folder folder;
  folder.write("sweep.yaml", kClasses + R"(
method: random
round_size: 8
steps_per_epoch: 200
checkpoints: {interval: 0.05}
parameters: {width: 8, lr: {min: 0.001, max: 0.05}, epochs: 2})");
  Process endless(folder.path(), {"run", "sweep.yaml", "--threads", "1"});
  ASSERT_TRUE(endless.run_until([&] { return !folder.query("SELECT 1 FROM metrics LIMIT 1").empty(); }));
  const size_t first = folder.leaderboard().size();
  EXPECT_TRUE(endless.run_until([&] { return folder.leaderboard().size() > first; }));

  const Outcome second = folder.run({"run", "sweep.yaml"});
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.err, HasSubstr("running in another process"));
  folder.write("other.yaml", kShort);
  folder.succeed({"run", "other.yaml"});

  ASSERT_TRUE(endless.running());
  endless.signal(SIGKILL);
  endless.wait();
  EXPECT_THAT(folder.succeed({"resume", "sweep", "--set", "time_limit=0.2"}).err, HasSubstr("Going on"));
}

}  // namespace
}  // namespace hfta::e2e
