#include "tuner/run/workers.h"

#include <utility>

namespace hfta::tuner {
namespace {

// Reports hold weights. If the disk cannot keep up, training waits, so that they do not fill the memory.
constexpr int64_t kReportsPerThread = 16;

}  // namespace

Workers::~Workers() {
  signals_.stop = true;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_workers_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::submit(Job job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  ++open_jobs_;
  wake_workers_.notify_all();
  if (std::ssize(threads_) < std::min(open_jobs_, problem_.threads())) threads_.emplace_back([this] { work(); });
}

std::vector<Report> Workers::take_reports(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  wake_coordinator_.wait_for(lock, patience, [&] { return !reports_.empty(); });
  std::vector<Report> reports = std::exchange(reports_, {});
  lock.unlock();
  wake_workers_.notify_all();
  for (const Report& report : reports) {
    if (report.kind != Report::Kind::kStarted && report.kind != Report::Kind::kProgress) --open_jobs_;
  }
  return reports;
}

void Workers::work() {
  fused::use_one_core();
  while (true) {
    std::unique_lock lock(mutex_);
    wake_workers_.wait(lock, [&] { return closing_ || !jobs_.empty(); });
    if (closing_) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    train(problem_, std::move(job), signals_, [this](Report report) { send(std::move(report)); });
  }
}

void Workers::send(Report report) {
  {
    std::unique_lock lock(mutex_);
    wake_workers_.wait(lock, [&] { return closing_ || std::ssize(reports_) < kReportsPerThread * problem_.threads(); });
    reports_.push_back(std::move(report));
  }
  wake_coordinator_.notify_one();
}

}  // namespace hfta::tuner
