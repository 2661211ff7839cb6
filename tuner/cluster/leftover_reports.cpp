#include "tuner/cluster/leftover_reports.h"

#include <set>
#include <utility>

#include "tuner/cluster/dispatcher.h"

namespace hfta::tuner {
namespace {

class LeftoverReports final : public Executor {
 public:
  LeftoverReports(const Exchange& exchange, std::unique_ptr<Executor> leftover, std::unique_ptr<Executor> local)
      : leftover_(std::move(leftover)), local_(std::move(local)) {
    for (const Claim& claim : exchange.claims()) {
      exchange.give_back(claim);  // So each has a last report, after which its array is submitted again.
      inherited_.insert(claim.array());
    }
  }

  void submit(Job job) override { (inherited_.erase(job.array) > 0 ? leftover_ : local_)->submit(std::move(job)); }
  [[nodiscard]] bool busy() const override { return has_reports_left() || local_->busy(); }

  [[nodiscard]] std::vector<Report> take_reports(std::chrono::milliseconds timeout) override {
    return (has_reports_left() ? leftover_ : local_)->take_reports(timeout);
  }

  [[nodiscard]] bool waits_for_saving() override {
    return (leftover_ && leftover_->waits_for_saving()) || local_->waits_for_saving();
  }

  void note_saved() override {
    inherited_.clear();
    if (has_reports_left()) {
      leftover_->note_saved();
    } else {
      leftover_.reset();
    }
    local_->note_saved();
  }

  [[nodiscard]] JobSignals& signals() override { return local_->signals(); }

 private:
  [[nodiscard]] bool has_reports_left() const { return leftover_ && leftover_->busy(); }

  std::unique_ptr<Executor> leftover_;
  std::unique_ptr<Executor> local_;
  std::set<int64_t> inherited_;  // Arrays.
};

}  // namespace

std::unique_ptr<Executor> with_leftover_reports(const Exchange& exchange, std::unique_ptr<Executor> local,
                                                int64_t most_unsaved, std::function<bool()> is_ours) {
  if (!exchange.has_claims()) {
    exchange.close();
    return local;
  }
  auto leftover =
      std::make_unique<Dispatcher>(exchange, std::make_unique<NoLauncher>(), most_unsaved, std::move(is_ours));
  return std::make_unique<LeftoverReports>(exchange, std::move(leftover), std::move(local));
}

}  // namespace hfta::tuner
