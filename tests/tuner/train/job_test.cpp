#include "tuner/train/job.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/train/small_sweep.h"
#include "tuner/coordinate/planner.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;

// Three runs with their own seeds and settings, which leave after epochs 4, 3 and 2. The last of them is only at a
// rung.
Job three_runs(SmallSweep& small, const std::string& backend) {
  Job job{.backend = backend,
          .objective = small.database.sweep(std::nullopt).objective,
          .checkpoint_folder = small.folder.path(),
          .feed = {.batch_size = 32}};
  job.fuser = small.problem.fuser(job.feed, small.problem.fold(job.feed).validation);
  for (int64_t number = 0; number < 3; ++number) {
    const search::Params params = {
        {"width", int64_t{6}},  {"dropout", 0.2 + 0.1 * number},     {"seed", number},      {"lr", 0.3 * (number + 1)},
        {"epochs", int64_t{4}}, {"schedule", std::string("cosine")}, {"warmup_epochs", 1.5}};
    job.slots.push_back({.member = {number, 0, 4 - number}, .max_epochs = number == 1 ? 3 : 4});
    job.recipes.push_back(small.problem.recipe(params, 0));
  }
  return job;
}

std::vector<Report> reports_of(const Problem& problem, const Job& job) {
  std::vector<Report> reports;
  JobSignals signals;
  train(problem, job, signals, [&](Report report) { reports.push_back(std::move(report)); });
  EXPECT_EQ(reports.back().kind, Report::Kind::kFinished) << reports.back().failure;
  EXPECT_EQ(reports.front().notice, "");
  return reports;
}

// Does what the coordinator does.
void store(const Report& report, Job& job) {
  for (const RunUpdate& update : report.updates) {
    storage::Run& run = job.slots[update.member.trial].run = update.run;
    run.checkpoint = std::to_string(update.member.trial);
    std::ofstream(job.checkpoint_folder / run.checkpoint, std::ios::binary)
        << to_safetensors(to_file(update.snapshot.value()));
  }
}

TEST(Job, APackFromACpuWithWiderVectorsTrainsAndSaysSo) {
  SmallSweep small("");
  Job job{.backend = "lanes", .objective = small.database.sweep(std::nullopt).objective};
  for (int64_t number = 0; number < 17; ++number) {
    job.slots.push_back({.member = {number, 0, 1}, .max_epochs = 1});
    job.params.push_back({{"width", int64_t{6}}, {"seed", number}});
  }
  prepare(small.problem, job);
  const std::vector<Report> reports = reports_of(small.problem, job);
  EXPECT_THAT(reports.at(1).notice, testing::HasSubstr("too wide for the lane kernels"));
  EXPECT_EQ(reports.back().updates.size(), 17);
}

class EveryBackend : public testing::TestWithParam<std::string> {};

TEST_P(EveryBackend, AJobGoesOnFromAnyStepToTheSameMetricsAndCheckpoints) {
  for (const std::string summary : {"last", "best"}) {
    SmallSweep small("checkpoints: {interval: 0}\nmetric: {name: val_loss, goal: minimize, summary: " + summary + "}");
    Job unbroken = three_runs(small, GetParam());
    const std::vector<Report> reports = reports_of(small.problem, unbroken);
    ASSERT_GE(reports.size(), 12) << "a checkpoint at every step";
    for (const Report& report : reports) store(report, unbroken);
    const std::vector want = {small.folder.read("0"), small.folder.read("1"), small.folder.read("2")};

    for (size_t kept = 0; kept < reports.size(); ++kept) {
      Job job = three_runs(small, GetParam());
      for (size_t i = 0; i < kept; ++i) store(reports[i], job);
      for (const Report& report : reports_of(small.problem, job)) store(report, job);
      for (int slot = 0; slot < 3; ++slot) {
        EXPECT_EQ(job.slots[slot].run.curves, unbroken.slots[slot].run.curves) << "after report " << kept;
        EXPECT_TRUE(small.folder.read(std::to_string(slot)) == want[slot]) << "after report " << kept;
      }
    }
    EXPECT_EQ(unbroken.slots[1].run.state, search::State::kComplete);
    EXPECT_EQ(unbroken.slots[2].run.state, search::State::kRunning);
    EXPECT_EQ(unbroken.slots[2].run.steps, 6);
  }
}

INSTANTIATE_TEST_SUITE_P(Job, EveryBackend, testing::Values("lanes", "rows", fused::kUnfused),
                         [](const testing::TestParamInfo<std::string>& info) { return info.param; });

TEST(Planner, ArraysHoldRunsWithOneFeedAndOnePositionSortedByTheirLastEpoch) {
  SmallSweep small;
  const search::Params usual = {{"batch_size", int64_t{32}}};
  const search::Params whole = {{"batch_size", int64_t{80}}};
  const search::Params beyond = {{"batch_size", int64_t{500}}};  // The same batches, as there are 80 rows.
  std::vector<Candidate> candidates = {{{8, 0, 3}, &whole}, {{9, 0, 3}, &beyond}, {{10, 0, 3}, &usual, 6}};
  for (int64_t number = 0; number < 8; ++number) candidates.push_back({{number, 0, number % 2 == 0 ? 2 : 9}, &usual});
  std::vector<std::vector<int64_t>> arrays;
  for (const PlannedArray& array : plan_arrays(small.problem, candidates, fused::WidthController(0))) {
    arrays.emplace_back();
    for (const storage::Member& member : array.members) arrays.back().push_back(member.trial);
  }
  EXPECT_THAT(arrays,
              ElementsAre(ElementsAre(1, 3, 5, 7), ElementsAre(0, 2, 4, 6), ElementsAre(8, 9), ElementsAre(10)));
}

}  // namespace
}  // namespace hfta::tuner
