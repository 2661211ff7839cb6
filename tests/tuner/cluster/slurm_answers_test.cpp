#include <gtest/gtest.h>

#include "tuner/cluster/slurm/answers.h"

namespace hfta::tuner {
namespace {

TEST(SlurmAnswers, AJobKeepsItsWorkersWhileItIsSuspendedOrElsewhere) {
  for (const char* state : {"RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "REVOKED"}) {
    EXPECT_TRUE(QueuedJob{.state = state}.may_have_workers()) << state;
    EXPECT_FALSE(QueuedJob{.state = state}.has_ended()) << state;
  }
  for (const char* state : {"PENDING", "REQUEUED", "TIMEOUT"})
    EXPECT_FALSE(QueuedJob{.state = state}.may_have_workers());
}

TEST(SlurmAnswers, EveryJobThatWasRequeuedAndHeldIsStuck) {
  for (const char* reason : {"launch failed requeued held", "user env retrieval failed requeued held",
                             "launch failure limit exceeded requeued held", "job requeued in held state",
                             "job requeued in special exit state", "JobHoldMaxRequeue"}) {
    EXPECT_TRUE(QueuedJob{.reason = reason}.is_stuck()) << reason;
  }
  for (const char* reason : {"Priority", "JobHeldUser", "JobHeldAdmin"})
    EXPECT_FALSE(QueuedJob{.reason = reason}.is_stuck());
}

TEST(SlurmAnswers, OfAFederationsLinesTheClusterThatRunsTheJobCounts) {
  std::string states;
  for (const QueuedJob& job : read_queue("1|REVOKED|a|None\n2|REVOKED|a|None\n3|PENDING|a|None\n3|PENDING|a|None\n"
                                         "1|RUNNING|a|None\n2|TIMEOUT|a|None\n1|PENDING|a|None\n",
                                         "a")) {
    states += job.id + job.state;
  }
  EXPECT_EQ(states, "1RUNNING2TIMEOUT3PENDING");
}

}  // namespace
}  // namespace hfta::tuner
