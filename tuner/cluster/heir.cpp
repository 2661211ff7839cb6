#include "tuner/cluster/heir.h"

#include <set>
#include <utility>

#include "tuner/cluster/dispatcher.h"

namespace hfta::tuner {
namespace {

class Heir final : public Executor {
 public:
  Heir(const Exchange& exchange, std::unique_ptr<Executor> left, std::unique_ptr<Executor> own)
      : left_(std::move(left)), own_(std::move(own)) {
    for (const Claim& claim : exchange.claims()) {
      exchange.give_back(claim);  // So each has a last report, after which its array is submitted again.
      inherited_.insert(claim.array());
    }
  }

  void submit(Job job) override { (inherited_.erase(job.array) > 0 ? left_ : own_)->submit(std::move(job)); }
  [[nodiscard]] bool busy() const override { return has_reports_left() || own_->busy(); }

  [[nodiscard]] std::vector<Report> take_reports(std::chrono::milliseconds patience) override {
    return (has_reports_left() ? left_ : own_)->take_reports(patience);
  }

  [[nodiscard]] bool waits_for_saving() override {
    return (left_ && left_->waits_for_saving()) || own_->waits_for_saving();
  }

  void note_saved() override {
    inherited_.clear();
    if (has_reports_left()) {
      left_->note_saved();
    } else {
      left_.reset();
    }
    own_->note_saved();
  }

  [[nodiscard]] JobSignals& signals() override { return own_->signals(); }

 private:
  [[nodiscard]] bool has_reports_left() const { return left_ && left_->busy(); }

  std::unique_ptr<Executor> left_;
  std::unique_ptr<Executor> own_;
  std::set<int64_t> inherited_;  // Arrays.
};

}  // namespace

std::unique_ptr<Executor> inherit_reports(const Exchange& exchange, std::unique_ptr<Executor> own, int64_t most_unsaved,
                                          std::function<bool()> is_ours) {
  if (!exchange.has_claims()) {
    exchange.close();
    return own;
  }
  auto left = std::make_unique<Dispatcher>(exchange, std::make_unique<NoLauncher>(), most_unsaved, std::move(is_ours));
  return std::make_unique<Heir>(exchange, std::move(left), std::move(own));
}

}  // namespace hfta::tuner
