#include "tests/e2e/workers.h"

#include <algorithm>
#include <csignal>

#include "tuner/base/child.h"

namespace hfta::e2e {
namespace {

// Signals a worker, and again if it was just between two jobs, until the coordinator says that one was lost.
void strike_a_worker(const Folder& folder, Process& process, int signal, const std::string& warning) {
  while (process.err_so_far().find(warning) == std::string::npos) {
    WorkerProcess victim;
    ASSERT_TRUE(process.run_until([&] {
      for (const WorkerProcess& worker : workers_in(folder)) victim = worker.job_file.empty() ? victim : worker;
      return victim.id > 0;
    })) << process.err_so_far();
    kill(victim.id, signal);
    ASSERT_TRUE(process.run_until([&] { return !std::filesystem::exists(victim.job_file); })) << process.err_so_far();
  }
}

class TwoWorkers : public testing::Test {
 protected:
  // Returns once some run has a checkpoint.
  std::unique_ptr<Process> start(const std::string& settings = "") {
    folder.write("sweep.yaml", kSpreadSweep + settings);
    auto process = std::make_unique<Process>(folder.path(), run_on_lanes({"--workers", "2"}));
    EXPECT_TRUE(process->run_until([&] { return is_under_way(folder); })) << process->err_so_far();
    return process;
  }

  void expect_no_worker_left() {
    EXPECT_TRUE(tuner::wait_until([&] { return workers_in(folder).empty(); }, 60));
  }

  const Folder folder;
};

TEST_F(TwoWorkers, OneOfWhichIsKilledEndAsOneProcessDoes) {
  const auto process = start();
  strike_a_worker(folder, *process, SIGKILL, "a worker was killed by signal 9");
  const Outcome outcome = process->wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, Not(HasSubstr("from the first epoch")));
  expect_results_of_one_process(folder);
  expect_no_worker_left();
}

TEST_F(TwoWorkers, OneThatHangsIsReplaced) {
  const auto process = start("hang_timeout: 3");
  strike_a_worker(folder, *process, SIGSTOP, "a worker made no progress");
  ASSERT_EQ(process->wait().status, 0);
  expect_results_of_one_process(folder);
  expect_no_worker_left();
}

TEST_F(TwoWorkers, DieWithTheirCoordinatorAndStopForCtrlC) {
  const auto killed = start();
  ASSERT_EQ(workers_in(folder).size(), 2);
  for (const WorkerProcess& worker : workers_in(folder)) kill(worker.id, SIGSTOP);  // They need not be able to act.
  killed->signal(SIGKILL);
  killed->wait();
  expect_no_worker_left();

  const std::string steps = "SELECT sum(steps) FROM runs";
  const std::string before = cell(folder, steps);
  Process stopped(folder.path(), {"resume", "--workers", "2", "--set", "checkpoints.interval=1h"});
  ASSERT_TRUE(stopped.run_until([&] { return !workers_in(folder).empty() && cell(folder, steps) != before; }));
  stopped.signal(SIGINT);
  const Outcome outcome = stopped.wait();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("--workers 2"), Not(HasSubstr("warning"))));
  expect_no_worker_left();

  EXPECT_THAT(folder.succeed({"resume"}).err, Not(HasSubstr("warning")));
  expect_results_of_one_process(folder);
}

TEST_F(TwoWorkers, LeaveWhatTheyReportedToAResumeInOneProcess) {
  folder.write("sweep.yaml", R"(
data: {path: classes.csv}
method: grid
steps_per_epoch: 8000
parameters: {width: 8, lr: [0.01, 0.1], epochs: 12})");
  Process killed(folder.path(), run_on_lanes({"--workers", "2"}));
  std::filesystem::path job;
  ASSERT_TRUE(killed.run_until([&] {
    for (const WorkerProcess& worker : workers_in(folder)) job = std::max(job, worker.job_file);
    return !job.empty();
  }));
  killed.signal(SIGSTOP);
  const std::filesystem::path exchange = job.parent_path().parent_path();
  const auto has_weights = [](const std::filesystem::directory_entry& report) {
    return report.path().filename().string().find('.') == std::string::npos && report.file_size() > 2000;
  };
  ASSERT_TRUE(tuner::wait_until(
      [&] { return std::ranges::any_of(std::filesystem::directory_iterator(exchange / "reports"), has_weights); }, 60));
  killed.signal(SIGKILL);
  killed.wait();
  ASSERT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE'"), "0");

  EXPECT_THAT(folder.succeed({"resume"}).err, Not(testing::ContainsRegex("Trained [1-9]")));
  const Folder alone;
  EXPECT_THAT(alone.sweep(folder.read("sweep.yaml"), {"--kernels", "lanes"}).err, HasSubstr("Trained 24"));
  EXPECT_TRUE(same_rows(stored_results(folder), stored_results(alone)));
  EXPECT_FALSE(std::filesystem::exists(exchange));
}

TEST_F(TwoWorkers, ShowTheTimeLeftBeforeAnyCheckpoint) {
  folder.write("sweep.yaml", R"(
data: {path: classes.csv}
method: grid
steps_per_epoch: 8000
checkpoints: {interval: 1h}
parameters: {width: 8, lr: [0.01, 0.02], epochs: 100000})");
  Process process(folder.path(), run_on_lanes({"--workers", "2"}));
  const auto shows_time_left = [&] { return process.err_so_far().find(" left") != std::string::npos; };
  ASSERT_TRUE(process.run_until(shows_time_left)) << process.err_so_far();
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM runs WHERE steps > 0"), "0");
  process.signal(SIGINT);
  EXPECT_EQ(process.wait().status, 130);
}

TEST_F(TwoWorkers, ThatFindOtherDataEndTheRunAndFailNoTrial) {
  const auto process = start();
  const std::string table = folder.read("classes.csv");
  folder.write("classes.csv", table + "0,0,0,0,red\n");
  ASSERT_TRUE(process->run_until([&] { return workers_in(folder).size() == 2; }));
  for (const WorkerProcess& worker : workers_in(folder)) kill(worker.id, SIGKILL);
  const Outcome outcome = process->wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("no worker can work"), HasSubstr("classes.csv does not hold the data"),
                                 HasSubstr("No trial is lost")));
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'FAIL'"), "0");

  folder.write("classes.csv", table);
  folder.succeed({"resume", "--workers", "1"});
  expect_results_of_one_process(folder);
}

TEST_F(TwoWorkers, ReadAndScoreATableAsTheSweepSays) {
  const std::string sweep = R"(
data: {path: classes.csv, folds: 2, columns: {x4: ignore}, class_weights: {red: 3}}
metric: {name: val_f1, goal: maximize}
method: grid
repeats: 2
parameters: {width: 8, lr: [0.01, 0.1], epochs: 3}
)";
  const Folder alone;
  alone.sweep(sweep, {"--kernels", "lanes"});
  folder.sweep(sweep, {"--kernels", "lanes", "--workers", "2"});
  EXPECT_TRUE(same_rows(stored_results(folder), stored_results(alone)));
}

TEST_F(TwoWorkers, AreRefusedBeforeAnythingIsWrittenIfTheyCannotFit) {
  folder.write("sweep.yaml", kSpreadSweep);
  const Outcome outcome = folder.run(run_on_lanes({"--workers", "64", "--memory", "2GiB"}));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("too little memory for 64 workers"));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "hfta-tune.db"));
}

}  // namespace
}  // namespace hfta::e2e
