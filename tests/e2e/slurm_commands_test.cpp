// --executor slurm with stand-ins for Slurm's commands. They are all that PATH has.
#include <csignal>
#include <sstream>
#include <thread>

#include "tests/e2e/workers.h"
#include "tuner/base/child.h"

namespace hfta::e2e {
namespace {

// The file `queue` has squeue's answer, and `calls` every call with an argument a line.
constexpr const char* kSqueue = "cat queue";
constexpr const char* kScancel = R"sh(for id; do sed -i "s/^$id|[A-Z]*/$id|CANCELLED/" queue; done)sh";
constexpr const char* kSbatch = R"sh(
id=$(($(wc -l <queue) + 1))
for word; do case $word in --job-name=*) echo "$id|${STATE:-PENDING}|${word#*=}|Priority" >>queue;; esac; done
echo "$id;cluster"
)sh";

class FakeSlurm : public testing::Test {
 protected:
  FakeSlurm() {
    folder.write("sweep.yaml", kSpreadSweep);
    folder.write("queue", "");
    fake("squeue", kSqueue);
    fake("scancel", kScancel);
    fake("sbatch", kSbatch);
  }

  void fake(const std::string& name, const std::string& body) const {
    folder.write("bin/" + name, "#!/bin/sh\nPATH=/usr/bin:/bin\nprintf '%s\\n' " + name + " \"$@\" >>calls\n" + body);
    std::filesystem::permissions(folder.path() / "bin" / name, std::filesystem::perms::owner_all);
  }

  [[nodiscard]] int calls_of(const std::string& name) const {
    std::istringstream lines(folder.read("calls"));
    int count = 0;
    for (std::string line; std::getline(lines, line);) count += line == name ? 1 : 0;
    return count;
  }

  // Runs until `condition` holds, and then sends the signal.
  Outcome run_and_signal(const Arguments& arguments, int signal, const std::function<bool()>& condition) const {
    Process process(folder.path(), arguments);
    EXPECT_TRUE(process.run_until(condition)) << process.err_so_far();
    process.signal(signal);
    return process.wait();
  }

  void expect_error(const Arguments& settings, const testing::Matcher<std::string>& message) const {
    Arguments flags = {"--executor", "slurm"};
    for (const std::string& setting : settings) flags.push_back("--set=" + setting);
    const Outcome outcome = folder.run(run_on_lanes(flags));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, AllOf(message, HasSubstr("No trial is lost")));
    EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state != 'WAITING'"), "0");
  }

  const Folder folder;
  const Variable path{"PATH", folder.path() / "bin"};
  const Variable no_real_cluster{"SLURM_CONF", folder.path() / "queue"};
};

TEST_F(FakeSlurm, JobsAskForTheSettingsUpToTheCapAndCtrlCCancelsThem) {
  folder.write("sweep.yaml", kSpreadSweep + R"(
slurm: {partition: "$(touch${IFS}ran);x", constraint: "a|b", gpus: "a100:2", memory: 16G, time: "1-00:00:30", max_jobs: 3})");
  const Outcome outcome = run_and_signal(run_on_lanes({"--device", "auto", "--executor", "slurm"}), SIGINT,
                                         [&] { return folder.read("queue").find("\n3|") != std::string::npos; });
  EXPECT_EQ(outcome.status, 130) << outcome.err;
  EXPECT_THAT(folder.read("calls"), HasSubstr("--cpus-per-task=2\n--constraint=a|b\n--partition=$(touch${IFS}ran);x\n"
                                              "--gres=gpu:a100:2\n--mem=16384M\n--time=1441\n"));
  EXPECT_EQ(calls_of("sbatch"), 3);
  EXPECT_THAT(folder.read("queue"), Not(HasSubstr("PENDING")));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "ran"));
  EXPECT_THAT(cell(folder, "SELECT DISTINCT backend || ' on ' || device FROM arrays"),
              testing::AnyOf("cuda on cuda", "aten on cuda"));  // The second in a build with no CUDA.
}

TEST_F(FakeSlurm, ACoordinatorThatDiedAtSbatchFindsTheJobAndReplacesItOnlyForOtherSettings) {
  fake("sbatch", std::string(kSbatch) + "kill -KILL $PPID");
  const Arguments run = run_on_lanes({"--executor", "slurm", "--set", "slurm={max_jobs: 1, poll: 1}"});
  ASSERT_EQ(folder.run(run).status, 128 + SIGKILL);

  fake("sbatch", kSbatch);
  run_and_signal({"resume", "--set", "time_limit=1h"}, SIGKILL, [&] { return calls_of("squeue") >= 3; });
  EXPECT_EQ(calls_of("sbatch") + calls_of("scancel"), 1);

  run_and_signal({"resume", "--set", "slurm.partition=other"}, SIGKILL,
                 [&] { return folder.read("queue").find("2|PENDING") != std::string::npos; });
  EXPECT_THAT(folder.read("queue"), testing::StartsWith("1|CANCELLED"));
  EXPECT_THAT(folder.read("calls"), HasSubstr("--partition=other"));

  folder.succeed({"resume", "--executor", "local"});
  EXPECT_THAT(folder.read("queue"), Not(HasSubstr("PENDING")));
  expect_results_of_one_process(folder);
}

TEST_F(FakeSlurm, ACoordinatorThatLostItsSweepLeavesTheJobsToTheNewOne) {
  const Variable on_network("HFTA_NETWORK_FS", "1");
  Process process(folder.path(), run_on_lanes({"--executor", "slurm", "--set", "slurm.max_jobs=1"}));
  ASSERT_TRUE(process.run_until([&] { return !folder.read("queue").empty(); }));
  std::filesystem::remove(folder.path() / checkpoint_path(folder, "lease"));
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("another machine has taken this sweep over"));
  EXPECT_EQ(calls_of("scancel"), 0);
  EXPECT_FALSE(std::filesystem::is_empty(folder.path() / checkpoint_path(folder, "exchange/waiting")));
}

TEST_F(FakeSlurm, WhileSqueueFailsNothingIsSubmittedOrGivenUp) {
  fake("squeue", "[ ! -s queue ] || { echo 'Unable to contact slurm controller' >&2; exit 1; }");
  const Outcome outcome = run_and_signal(run_on_lanes({"--executor", "slurm", "--set", "slurm={max_jobs: 1, poll: 1}"}),
                                         SIGINT, [&] { return calls_of("squeue") >= 3; });
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.err, HasSubstr("Unable to contact slurm controller"));
  EXPECT_EQ(calls_of("sbatch"), 1);
}

TEST_F(FakeSlurm, JobsThatReachTheirTimeLimitTogetherAreReplaced) {
  const Variable state("STATE", "RUNNING");
  fake("sbatch", std::string(kSbatch) + R"sh(
while [ "${1#--}" != "$1" ]; do shift; done
SLURM_JOB_ID=$id sh "$@" &
)sh");
  Process process(folder.path(), run_on_lanes({"--executor", "slurm", "--set", "slurm={max_jobs: 3, poll: 1}"}));
  ASSERT_TRUE(process.run_until([&] { return workers_in(folder).size() == 3 && is_under_way(folder); }));
  process.signal(SIGSTOP);
  for (const WorkerProcess& worker : workers_in(folder)) {
    ASSERT_GT(worker.pool_id, 1);
    kill(worker.pool_id, SIGTERM);
  }
  ASSERT_TRUE(tuner::wait_until([&] { return workers_in(folder).empty(); }, 60));
  fake("squeue", "sed '1,3s/RUNNING/TIMEOUT/' queue");
  std::this_thread::sleep_for(std::chrono::seconds(1));  // So that it asks Slurm before it reads their reports.
  process.signal(SIGCONT);

  const Outcome outcome = process.wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("job 3 ended as TIMEOUT"), Not(HasSubstr("warning"))));
  expect_results_of_one_process(folder);
  EXPECT_TRUE(tuner::wait_until([&] { return workers_in(folder).empty(); }, 60));
}

TEST_F(FakeSlurm, AJobThatIsSuspendedWheneverWeLookTrainsTheWholeSweep) {
  const Variable state("STATE", "SUSPENDED");
  fake("sbatch", std::string(kSbatch) + R"sh(
while [ "${1#--}" != "$1" ]; do shift; done
SLURM_JOB_ID=$id sh "$@" &
)sh");
  fake("squeue", "sed s/SUSPENDED/REVOKED/ queue; cat queue");  // As in a federation.
  // It has no checkpoint within an array, so one that was taken from it would start again.
  const Outcome outcome = folder.succeed(run_on_lanes({"--executor", "slurm", "--set", "slurm={max_jobs: 1, poll: 1}",
                                                       "--set", "checkpoints.interval=1h", "--set", "time_limit=5m"}));
  EXPECT_THAT(outcome.err, Not(HasSubstr("ended as")));
  EXPECT_EQ(calls_of("sbatch"), 1);
  expect_results_of_one_process(folder);
  EXPECT_TRUE(tuner::wait_until([&] { return workers_in(folder).empty(); }, 60));
}

TEST_F(FakeSlurm, JobsThatAreRequeuedAndHeldAreReplacedAndThenEndTheRun) {
  fake("squeue", "sed 's/Priority/user env retrieval failed requeued held/' queue");
  expect_error({"slurm.poll=1"}, HasSubstr("user env retrieval failed"));
}

TEST_F(FakeSlurm, EveryCommandGoesToTheClusterThatTheEnvironmentNames) {
  for (const char* variable : {"SLURM_CLUSTERS", "SBATCH_CLUSTERS"}) {
    const Variable clusters(variable, "far,near");
    folder.write("queue", "");
    folder.write("calls", "");
    run_and_signal(run_on_lanes({"--executor", "slurm"}), SIGINT, [&] { return !folder.read("queue").empty(); });
    EXPECT_GT(calls_of("scancel"), 0);
    EXPECT_EQ(calls_of("--clusters=far"), calls_of("squeue") + calls_of("sbatch") + calls_of("scancel"));
  }
}

TEST_F(FakeSlurm, JobsThatVanishWithNothingTrainedEndTheRun) {
  fake("squeue", "");
  expect_error({"slurm.poll=1"}, HasSubstr("ended with nothing trained"));
}

TEST_F(FakeSlurm, JobsThatKeepFailingEndTheRun) {
  const Variable state("STATE", "OUT_OF_MEMORY");
  expect_error({"slurm.poll=1"}, AllOf(HasSubstr("Raise slurm.memory"), HasSubstr("It wrote no log")));
}

TEST_F(FakeSlurm, AMissingOrRefusingCommandIsNamed) {
  fake("sbatch", "echo 'sbatch: error: invalid partition specified: gpus' >&2; exit 1");
  expect_error({}, AllOf(HasSubstr("invalid partition specified: gpus"), HasSubstr("`slurm` section")));
  std::filesystem::remove(folder.path() / "bin/sbatch");
  expect_error({}, HasSubstr("sbatch cannot be run"));
  std::filesystem::remove(folder.path() / "bin/squeue");
  expect_error({}, AllOf(HasSubstr("squeue cannot be run"), HasSubstr("on PATH")));
}

}  // namespace
}  // namespace hfta::e2e
