#pragma once

#include "tuner/train/executor.h"

namespace hfta::tuner {

// Trains each job as it is submitted, unless that kills its worker.
class CrashingExecutor final : public Executor {
 public:
  CrashingExecutor(Problem& problem, std::function<bool(const Job&)> kills)
      : problem_(problem), kills_(std::move(kills)) {}

  void submit(Job job) override {
    if (kills_(job))
      return reports_.push_back({.array = job.array, .kind = Report::Kind::kCrashed, .failure = "it died"});
    prepare(problem_, job);
    train(problem_, std::move(job), signals_, [&](Report report) { reports_.push_back(std::move(report)); });
  }
  [[nodiscard]] bool busy() const override { return !reports_.empty(); }
  std::vector<Report> take_reports(std::chrono::milliseconds /*timeout*/) override {
    return std::exchange(reports_, {});
  }
  bool waits_for_saving() override { return false; }
  void note_saved() override {}
  JobSignals& signals() override { return signals_; }

 private:
  Problem& problem_;
  std::function<bool(const Job&)> kills_;
  std::vector<Report> reports_;
  JobSignals signals_;
};

}  // namespace hfta::tuner
