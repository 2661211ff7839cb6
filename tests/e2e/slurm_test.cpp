// --executor slurm on a real Slurm of the test's own.
#include <csignal>
#include <cstdlib>

#include "tests/e2e/cluster.h"

namespace hfta::e2e {
namespace {

class RealSlurm : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why_not = cluster.start(); !why_not.empty()) {
      if (std::getenv("HFTA_CI") != nullptr) FAIL() << "Slurm cannot start: " << why_not;
      GTEST_SKIP() << "Slurm cannot start: " << why_not;
    }
    // A shell, or Slurm's own patterns, would make something else of this name.
    const std::filesystem::path odd = outer.path() / "a b%j\\n$(touch ran)'\"`touch ran`";
    std::filesystem::create_directory(odd);
    const Variable temporary("TMPDIR", odd);
    folder.emplace().write("sweep.yaml",
                           kSpreadSweep + "slurm: {partition: work, memory: 3GiB, time: 30m, max_jobs: 2, poll: 1}");
  }

  // Suspends each worker as it takes a job, so that the sweep waits for the test. Slurm wakes those that it signals.
  std::vector<WorkerProcess> hold_two_workers(Process& process, const std::vector<WorkerProcess>& earlier = {}) {
    std::vector<WorkerProcess> held;
    EXPECT_TRUE(process.run_until([&] {
      for (const WorkerProcess& worker : workers_in(*folder)) {
        const auto is_it = [&](const WorkerProcess& other) {
          return other.id == worker.id || other.job_file == worker.job_file;
        };
        if (worker.job_file.empty() || std::ranges::any_of(earlier, is_it) || std::ranges::any_of(held, is_it))
          continue;
        kill(worker.id, SIGSTOP);
        held.push_back(worker);
      }
      return held.size() >= 2;
    })) << process.err_so_far();
    return held;
  }

  void expect_no_job_left() {
    EXPECT_TRUE(tuner::wait_until([&] { return workers_in(*folder).empty(); }, 60));
    EXPECT_EQ(cluster.run({"squeue", "--noheader", "--states=PENDING,RUNNING"}), "");
  }

  const Folder outer;
  std::optional<Folder> folder;
  Cluster cluster;
};

TEST_F(RealSlurm, ASweepWhoseJobsAndCoordinatorAreKilledEndsAsALocalRunDoes) {
  Process first(folder->path(), run_on_lanes({"--executor", "slurm"}));
  const std::vector<WorkerProcess> before = hold_two_workers(first);
  ASSERT_EQ(before.size(), 2);
  EXPECT_EQ(cluster.run({"squeue", "--noheader", "--sort=N", "--format=%N %P %m %l"}),
            "n1 work 3G 30:00\nn2 work 3G 30:00\n");
  ASSERT_TRUE(cluster.run({"scancel", before[0].pool}));
  ASSERT_TRUE(cluster.run({"scontrol", "requeue", before[1].pool}));

  const std::vector<WorkerProcess> after = hold_two_workers(first, before);
  ASSERT_EQ(after.size(), 2);
  EXPECT_THAT((Arguments{after[0].pool, after[1].pool}), testing::UnorderedElementsAre(before[1].pool, "3"));
  first.signal(SIGKILL);
  EXPECT_THAT(first.wait().err, AllOf(HasSubstr("ended as CANCELLED"), Not(HasSubstr("warning"))));

  // One job trains on with no coordinator. The other's node fails, with no chance of a checkpoint.
  kill(after[0].id, SIGCONT);
  ASSERT_TRUE(cluster.run({"scancel", "--full", "--signal=KILL", after[1].pool}));

  const Outcome outcome = folder->succeed({"resume"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("goes on there"), Not(HasSubstr("Submitted Slurm job 5")),
                                 Not(HasSubstr("from the first epoch"))));
  EXPECT_THAT(outcome.err, Not(HasSubstr("job " + after[0].pool + " ended")));
  expect_results_of_one_process(*folder);
  expect_no_job_left();
  EXPECT_THAT(outer.files(), Each(Not(testing::EndsWith("/ran"))));
}

TEST_F(RealSlurm, ASuspendedJobKeepsItsArrayAndOneThatIsRequeuedAndHeldIsReplaced) {
  Process process(folder->path(), run_on_lanes({"--executor", "slurm"}));
  const std::vector<WorkerProcess> held = hold_two_workers(process);
  ASSERT_EQ(held.size(), 2);
  ASSERT_TRUE(cluster.run({"scontrol", "suspend", held[0].pool}));
  ASSERT_TRUE(cluster.run({"scontrol", "requeuehold", held[1].pool}));
  ASSERT_TRUE(
      process.run_until([&] { return process.err_so_far().find("Submitted Slurm job 3") != std::string::npos; }));
  const std::string suspended = "@" + held[0].pool + "@0";
  EXPECT_THAT(folder->files(), testing::Contains(testing::EndsWith(suspended)));
  ASSERT_TRUE(cluster.run({"scontrol", "resume", held[0].pool}));
  kill(held[0].id, SIGCONT);

  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  expect_results_of_one_process(*folder);
  expect_no_job_left();
}

TEST_F(RealSlurm, ANodeThatGoesDownAndCtrlCLoseNothing) {
  Process process(folder->path(), run_on_lanes({"--executor", "slurm"}));
  const std::vector<WorkerProcess> before = hold_two_workers(process);
  ASSERT_TRUE(cluster.run({"scontrol", "update", "NodeName=n1,n2", "State=DOWN", "Reason=test"}));
  // Slurm refuses this for a node that has come back by itself.
  for (const char* node : {"NodeName=n1", "NodeName=n2"})
    (void)cluster.run({"scontrol", "update", node, "State=RESUME"});
  ASSERT_EQ(hold_two_workers(process, before).size(), 2);

  process.signal(SIGINT);
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 130) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("--executor slurm"));
  expect_no_job_left();

  EXPECT_THAT(folder->succeed({"resume"}).err, AllOf(Not(HasSubstr("Slurm")), Not(HasSubstr("warning"))));
  expect_results_of_one_process(*folder);
}

}  // namespace
}  // namespace hfta::e2e
