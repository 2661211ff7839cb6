#include "tuner/coordinate/progress.h"

#include <gtest/gtest.h>

#include "tests/tuner/train/small_sweep.h"
#include "tuner/base/console.h"

namespace hfta::tuner {
namespace {

// Its trials have four epochs.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& settings) : small_(settings), ledger_(small_.database, small_.writer, 0) {}

  void add_trial(search::State state, const std::vector<double>& losses) {
    const auto number = std::ssize(ledger_.results().trials);
    ledger_.add({.number = number, .max_epochs = 4});
    ledger_.update({.member = {number, 0, 4}, .run = {.state = state, .curves = {{"val_loss", losses}}}});
    (void)ledger_.commit(0, false);
  }

  std::string at(int64_t epochs, double seconds) {
    if (!progress_) progress_.emplace(small_.sweep, ledger_);
    std::string line;
    redirect_console([&](std::string_view text, bool /*is_status*/) { line = text; });
    progress_->show(epochs, seconds);
    redirect_console({});
    return line;
  }

 private:
  SmallSweep small_;
  Ledger ledger_;
  std::optional<Progress> progress_;
};

TEST(Progress, GivesTheShareTheRateTheTimeLeftAndTheBest) {
  ProgressLine line("run_cap: 10");
  EXPECT_EQ(line.at(0, 5), "0%: 0/10 trials, 0 epochs in 5.0 s");
  line.add_trial(search::State::kRunning, {3, 0.25});
  EXPECT_EQ(line.at(2, 6), "5%: 0/10 trials at 30/min, 19.0 s left, best val_loss 0.25 (trial 0)");
  line.add_trial(search::State::kComplete, {3, 2, 1, 0.5});
  line.add_trial(search::State::kDiverged, {NAN});  // It spares three epochs.
  EXPECT_EQ(line.at(7, 7.5), "25%: 2/10 trials at 1.0/s, 7.5 s left, best val_loss 0.5 (trial 1)");
  EXPECT_EQ(line.at(7, 65), "25%: 2/10 trials at 2.5/min, 3 min 0 s left, best val_loss 0.5 (trial 1)");
}

TEST(Progress, AfterAResumeEarlierWorkCountsAsDoneButNotAsSpeed) {
  ProgressLine line("run_cap: 4");
  line.add_trial(search::State::kComplete, {4, 3, 2, 1});
  line.add_trial(search::State::kComplete, {4, 3, 2, 2});
  EXPECT_EQ(line.at(0, 0), "50%: 2/4 trials, 0 epochs in 0.0 s, best val_loss 1 (trial 0)");
  EXPECT_EQ(line.at(2, 10), "62%: 2/4 trials at 3.0/min, 30.0 s left, best val_loss 1 (trial 0)");
}

TEST(Progress, ASweepWithNoEndHasTimeLeftOnlyByItsLimit) {
  EXPECT_EQ(ProgressLine("").at(3, 2), "0 trials, 3 epochs in 2.0 s");
  EXPECT_EQ(ProgressLine("time_limit: 100").at(3, 2), "0 trials, 1 min 38 s left");
  ProgressLine line("");
  (void)line.at(0, 0);
  line.add_trial(search::State::kComplete, {4, 3, 2, 1});
  EXPECT_EQ(line.at(4, 120), "1 trial at 30/h, 4 epochs in 2 min 0 s, best val_loss 1 (trial 0)");
}

}  // namespace
}  // namespace hfta::tuner
