#include <csignal>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

// Smooth models that learn slowly, so that rounding stays small on any device.
const std::string kSmooth = R"(
method: random
run_cap: 24
data: {path: classes.csv, test: 0.1}
metric: {name: val_loss, goal: minimize, summary: best}
steps_per_epoch: 20
parameters:
  width: 8
  activation: tanh
  dropout: 0.1
  optimizer: [sgd, adam]
  lr: {min: 0.0005, max: 0.002}
  seed: {min: 0, max: 1000}
  epochs: 6
)";

void stop_under_way(const Folder& folder, const std::string& device) {
  folder.write("sweep.yaml", kSmooth);
  Process process(folder.path(), {"run", "sweep.yaml", "--device", device, "--set", "checkpoints.interval=0"});
  ASSERT_TRUE(process.run_until([&] { return is_under_way(folder); })) << process.err_so_far();
  process.signal(SIGINT);
  const Outcome outcome = process.wait();
  ASSERT_EQ(outcome.status, 130) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("hfta-tune resume sweep --device " + device));
}

void resume_on(const Folder& folder, const std::string& device) {
  const std::string left = cell(folder, "SELECT sum(max_epochs - epochs) FROM trials");
  EXPECT_THAT(folder.succeed({"resume", "--device", device, "--set", "checkpoints.interval=30"}).err,
              AllOf(HasSubstr("Trained " + left + " epochs"), Not(HasSubstr("warning"))));
}

void expect_as_on_cpu(const Folder& folder) {
  static const Folder reference;
  if (reference.query("SELECT 1 FROM sweeps").empty()) reference.sweep(kSmooth);
  for (const std::string table : {"metrics", "test_metrics"}) {
    const std::string sql = "SELECT value FROM " + table + " WHERE name LIKE '%loss'";
    const std::vector<std::string> got = column(folder.query(sql), "value");
    const std::vector<std::string> wanted = column(reference.query(sql), "value");
    ASSERT_EQ(got.size(), wanted.size());
    for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(std::stod(got[i]), std::stod(wanted[i]), 1e-4) << table << i;
  }
}

TEST(Device, ArraysThatWerePlannedForAnotherArePlannedAgain) {
  const Folder folder;
  stop_under_way(folder, "cpu");
  (void)folder.query("UPDATE arrays SET device = 'cuda', backend = 'cuda'");
  resume_on(folder, "cpu");
  EXPECT_EQ(cell(folder, "SELECT min(finished) AND sum(device = 'cpu') > 0 FROM arrays"), "1");
  expect_as_on_cpu(folder);
}

TEST_F(Cuda, ASweepTakesTheGpuAndTrainsAsOnTheCpu) {
  EXPECT_THAT(folder.sweep(kSmooth, {"--device", "auto"}).err,
              AllOf(HasSubstr("1 array on cuda:0"), Not(HasSubstr("slower")), Not(HasSubstr("warning"))));
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM arrays WHERE device = 'cuda' AND throughput > 0"), "1");
  EXPECT_EQ(cell(folder, "SELECT max(peak_bytes) > 0 FROM arrays"), "1");
  expect_as_on_cpu(folder);
}

TEST_F(Cuda, ClassWeightsAndMetricsOfAllRowsAreAsOnTheCpu) {
  const auto value_on = [&](const std::string& device) {
    folder.sweep(kSmooth, {"--device", device, "--db", device + ".db", "--set", "data.class_weights={red: 3}", "--set",
                           "metric.also=all"});
    return [this, device](const std::string& name) {
      return std::stod(cell(folder, "SELECT avg(value) FROM metrics WHERE name = '" + name + "'", device + ".db"));
    };
  };
  const auto got = value_on("cuda"), want = value_on("cpu");
  EXPECT_NEAR(got("train_loss"), want("train_loss"), 1e-4);
  // Rounding may tip a row or two, among 144 epochs of 48 rows.
  for (const char* name : {"val_auc", "val_f1"}) EXPECT_NEAR(got(name), want(name), 1e-3) << name;
}

TEST_F(Cuda, ASweepFromTheCpuGoesOnThere) {
  stop_under_way(folder, "cpu");
  resume_on(folder, "cuda");
  expect_as_on_cpu(folder);
}

TEST_F(Cuda, ASweepFromThereGoesOnOnTheCpu) {
  stop_under_way(folder, "cuda");
  resume_on(folder, "cpu");
  expect_as_on_cpu(folder);
}

TEST_F(Cuda, AnArrayThatIsTooWideSplitsAndOnlyATrialThatIsTooLargeFails) {
  // 16 MiB and 576 MiB in the store, for each trial.
  const Outcome outcome = folder.sweep(kClasses + R"(
method: grid
parameters: {width: [1024, 6144], lr: {min: 0.0001, max: 0.0032, step: 0.0001, when: {width: 1024}}, epochs: 2})",
                                       {"--device", "cuda", "--memory", "512MiB", "--width", "32"});
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE'"), "32") << outcome.err;
  EXPECT_THAT(column(folder.query("SELECT failure FROM runs WHERE state = 'FAIL'"), "failure"),
              ElementsAre(HasSubstr("out of memory")));
  EXPECT_EQ(cell(folder, "SELECT max(width) FROM arrays WHERE failure = 'out of memory'"), "32");
  EXPECT_EQ(cell(folder, "SELECT min(width) > 1 AND max(peak_bytes) <= 512 << 20 FROM arrays WHERE failure IS NULL"),
            "1")
      << folder.succeed({"arrays"}).out;
  EXPECT_THAT(outcome.err, Not(HasSubstr("slower")));
}

}  // namespace
}  // namespace hfta::e2e
