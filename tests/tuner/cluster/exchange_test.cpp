#include "tuner/cluster/exchange.h"

#include <ATen/ops/arange.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <limits>
#include <thread>

#include "tests/storage/temporary_folder.h"
#include "tuner/cluster/dispatcher.h"
#include "tuner/cluster/messages.h"
#include "tuner/cluster/worker_pool.h"

namespace hfta::tuner {
namespace {

using Kind = Report::Kind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

// One run, which has taken this many steps.
Job job_at(int64_t array, int64_t steps = 0, Job::Priority priority = Job::Priority::kNormal) {
  return {.array = array,
          .slots = {{.member = {array, 0, 9}, .run = {.steps = steps}}},
          .params = {{}},
          .priority = priority};
}

WorkerReport report_at(int64_t array, int64_t steps, Kind kind = Kind::kProgress) {
  return {{.array = array, .kind = kind, .updates = {{.member = {array, 0, 9}, .run = {.steps = steps}}}}};
}

class ExchangeTest : public testing::Test {
 protected:
  ExchangeTest() { exchange.open({.devices = {"cpu", "cpu"}, .hang_seconds = 600}); }

  [[nodiscard]] std::unique_ptr<Dispatcher> new_dispatcher() const {
    return std::make_unique<Dispatcher>(exchange, std::make_unique<NoLauncher>(), 1 << 20, [] { return true; });
  }

  void send(const Claim& claim, int64_t number, const WorkerReport& sent) const {
    (void)exchange.send(claim, number, sent);
  }

  // The steps of each update, and 0 for the end of a job.
  static std::vector<int64_t> news(Dispatcher& dispatcher) {
    std::vector<int64_t> steps;
    for (const Report& report : dispatcher.take_reports({})) {
      for (const RunUpdate& update : report.updates) steps.push_back(update.run.steps);
      if (report.is_last()) steps.push_back(0);
    }
    return steps;
  }

  storage::TemporaryFolder folder;
  Exchange exchange{folder.path(), "terms"};
};

TEST_F(ExchangeTest, JobsAndReportsKeepEveryValue) {
  const std::vector<double> curve = {0.1 + 0.2, -0.0, 5e-324, -std::numeric_limits<double>::infinity(), NAN};
  Job job = job_at(7, 30);
  job.backend = "lanes";
  job.objective = {"val_f1", search::Goal::kMaximize, true};
  job.slots[0].run.curves["val_f1"] = curve;
  job.params[0] = {{"a", 2.0}, {"b", int64_t{-2}},           {"c", true},
                   {"d", {}},  {"e", std::string("\xff\n")}, {"f", search::Composite{"[1]"}}};
  (void)exchange.post(job);
  const Claim claim = exchange.take("pool", 0).value();
  const Job read = exchange.job(claim);
  EXPECT_EQ(std::tie(read.array, read.backend, read.objective, read.params, read.slots[0].member),
            std::tie(job.array, job.backend, job.objective, job.params, job.slots[0].member));
  for (size_t i = 0; i < curve.size(); ++i) {
    EXPECT_EQ(std::bit_cast<uint64_t>(read.slots[0].run.curves.at("val_f1").at(i)), std::bit_cast<uint64_t>(curve[i]));
  }

  WorkerReport sent{
      .report = {.kind = Kind::kFailed, .failure = "caf\xe9", .usage = storage::Usage{.throughput = 2.5}}};
  for (int i = 0; i < 12; ++i) {
    sent.report.updates.push_back({.snapshot = Snapshot{.weights = {{"w", at::arange(i + 1)}}}});
  }
  sent.report.updates[0].snapshot.reset();
  const Report report = read_report(exchange.send(claim, 0, sent)).report;
  EXPECT_EQ(std::tie(report.kind, report.failure, report.usage),
            std::tie(sent.report.kind, sent.report.failure, sent.report.usage));
  EXPECT_FALSE(report.updates.at(0).snapshot);
  for (int i = 1; i < 12; ++i) EXPECT_EQ(report.updates.at(i).snapshot.value().bytes(), 8 * (i + 1));
}

TEST_F(ExchangeTest, AFileOfAnotherVersionIsRefused) {
  write_durably(folder / "job",
                to_safetensors({.tensors = {{"message", at::arange(1)}}, .metadata = {{"hfta_protocol", "2"}}}));
  EXPECT_THAT([&] { (void)read_job(folder / "job"); }, ThrowsMessage<CheckpointError>(HasSubstr("another version")));
}

TEST_F(ExchangeTest, EachJobIsTakenOnceAndInItsTurn) {
  for (int64_t array = 0; array < 200; ++array) (void)exchange.post(job_at(array));
  (void)exchange.post(job_at(200, 0, Job::Priority::kHigh));
  EXPECT_EQ(exchange.take("first", 0).value().array(), 200);
  EXPECT_EQ(exchange.take("first", 0).value().array(), 0);
  std::atomic<int> taken = 0;
  {
    std::vector<std::jthread> workers;
    for (int64_t place = 0; place < 4; ++place) {
      workers.emplace_back([&, place] {
        while (exchange.take("others", place)) ++taken;
      });
    }
  }
  EXPECT_EQ(taken, 199);
  EXPECT_EQ(exchange.claims().size(), 201);
}

TEST_F(ExchangeTest, AWorkerOnOtherTermsTakesNoJob) {
  (void)exchange.post(job_at(3));
  EXPECT_FALSE(Exchange(folder.path(), "older").take("pool", 0));
  EXPECT_TRUE(exchange.take("pool", 0));
}

TEST_F(ExchangeTest, AWorkerThatWasGivenUpIsNotHeard) {
  const auto dispatcher = new_dispatcher();
  dispatcher->submit(job_at(3));
  const Claim lost = exchange.take("lost", 0).value();
  send(lost, 0, report_at(3, 10));
  exchange.give_back(lost);
  EXPECT_THAT(news(*dispatcher), ElementsAre(10, 0));
  dispatcher->note_saved();
  EXPECT_FALSE(exchange.is_wanted(lost));

  dispatcher->submit(job_at(3, 10));
  send(lost, 1, report_at(3, 50, Kind::kFinished));
  EXPECT_THAT(news(*dispatcher), IsEmpty());
  const Claim next = exchange.take("next", 0).value();
  send(next, 0, report_at(3, 20, Kind::kFinished));
  exchange.give_back(next, "killed");  // It died after its last report.
  EXPECT_THAT(news(*dispatcher), ElementsAre(20, 0));
  EXPECT_THAT(news(*dispatcher), IsEmpty());
  dispatcher->note_saved();
  EXPECT_THAT(exchange.report_files(), IsEmpty());
}

TEST_F(ExchangeTest, ANewCoordinatorTakesOverAJobAndPassesOverWhatIsStored) {
  (void)exchange.post(job_at(3));
  (void)exchange.post(job_at(4));
  const Claim claim = exchange.take("pool", 0).value();
  for (int64_t number = 0; number < 11; ++number) send(claim, number, report_at(3, 10 * (number + 1)));

  exchange.open({});
  const auto dispatcher = new_dispatcher();
  dispatcher->submit(job_at(3, 90));
  EXPECT_FALSE(exchange.take("pool", 1));
  EXPECT_THAT(news(*dispatcher), ElementsAre(100, 110));
  EXPECT_TRUE(dispatcher->busy());
}

TEST_F(ExchangeTest, ADamagedReportEndsItsJobAndHidesTheLaterOnes) {
  const auto dispatcher = new_dispatcher();
  dispatcher->submit(job_at(3));
  const Claim claim = exchange.take("pool", 0).value();
  std::filesystem::resize_file(exchange.send(claim, 0, report_at(3, 10)), 20);
  send(claim, 1, report_at(3, 20));
  EXPECT_THAT(news(*dispatcher), ElementsAre(0));
}

TEST_F(ExchangeTest, ACrewGivesUpWhenNoWorkerCanStart) {
  WorkerPool pool(exchange, "pool", {"false"});
  const auto tend_for_ever = [&] {
    for (;; std::this_thread::sleep_for(pool.poll_interval())) pool.poll(1);
  };
  EXPECT_THAT(tend_for_ever, ThrowsMessage<std::runtime_error>(HasSubstr("ended with status 1 as it started")));
}

}  // namespace
}  // namespace hfta::tuner
