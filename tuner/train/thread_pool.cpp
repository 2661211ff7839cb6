#include "tuner/train/thread_pool.h"

#include <algorithm>
#include <utility>

namespace hfta::tuner {
namespace {

// If the disk cannot keep up, training waits.
constexpr int64_t kReportsPerThread = 16;

}  // namespace

ThreadPool::~ThreadPool() {
  signals_.stop = true;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_threads_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::submit(Job job) {
  prepare(problem_, job);
  {
    const std::lock_guard lock(mutex_);
    const auto place = job.priority == Job::Priority::kNormal ? jobs_.end() : jobs_.begin();
    jobs_.insert(place, std::move(job));
  }
  ++open_jobs_;
  wake_threads_.notify_all();
  if (std::ssize(threads_) < std::min(open_jobs_, problem_.most_at_once())) threads_.emplace_back([this] { work(); });
}

std::vector<Report> ThreadPool::take_reports(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  wake_coordinator_.wait_for(lock, timeout, [&] { return !reports_.empty(); });
  std::vector<Report> reports = std::exchange(reports_, {});
  taken_bytes_ += std::exchange(untaken_bytes_, 0);
  open_jobs_ -= std::ranges::count_if(reports, &Report::is_last);
  if (open_jobs_ == 0) most_at_once_ = problem_.most_at_once();
  lock.unlock();
  wake_threads_.notify_all();
  return reports;
}

bool ThreadPool::waits_for_saving() {
  const std::lock_guard lock(mutex_);
  return has_too_much_unsaved();
}

void ThreadPool::note_saved() {
  {
    const std::lock_guard lock(mutex_);
    taken_bytes_ = 0;
  }
  wake_threads_.notify_all();
}

bool ThreadPool::has_too_much_unsaved() const {
  return untaken_bytes_ + taken_bytes_ > problem_.machine().for_unsaved_state;
}

bool ThreadPool::needs_device(const Job& job) const {
  return job.priority == Job::Priority::kExclusive ||
         (!problem_.device().is_cpu() && !problem_.shares_gpu(job.backend, job.planned_bytes));
}

bool ThreadPool::may_start(const Job& job) const {
  if (has_too_much_unsaved()) return false;
  if (running_.empty()) return true;
  int64_t bytes = job.planned_bytes;
  for (const auto& [array, other] : running_) {
    if (other.is_alone) return false;
    bytes += other.planned_bytes;
  }
  return !needs_device(job) && std::ssize(running_) < most_at_once_ && bytes <= problem_.machine().for_all_arrays;
}

void ThreadPool::work() {
  fused::use_one_core();
  while (true) {
    std::unique_lock lock(mutex_);
    wake_threads_.wait(lock, [&] { return closing_ || (!jobs_.empty() && may_start(jobs_.front())); });
    if (closing_) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    const bool is_alone = needs_device(job);
    job.shares_gpu = !problem_.device().is_cpu() && !is_alone;
    running_[job.array] = {.planned_bytes = job.planned_bytes, .is_alone = is_alone};
    for (auto& [array, one] : running_) one.ran_with_others |= running_.size() > 1;
    share_cores();
    lock.unlock();
    wake_threads_.notify_all();  // The next job may fit too.
    train(problem_, std::move(job), signals_, [this](Report report) { send(std::move(report)); });
  }
}

void ThreadPool::share_cores() {
  signals_.jobs_at_once = std::max<int64_t>(1, std::ssize(running_));
  signals_.threads_per_job = std::max<int64_t>(1, cores_ / signals_.jobs_at_once);
}

void ThreadPool::end_job(Report& report) {
  const Running ended = running_.extract(report.array).mapped();
  share_cores();
  report.ran_with_others = ended.ran_with_others;
  if (ended.ran_with_others && report.usage && !problem_.device().is_cpu()) {
    report.usage = storage::Usage{.throughput = report.usage->throughput};  // The rest is of the whole GPU.
  }
  if (report.kind != Report::Kind::kOutOfMemory || !ended.ran_with_others) return;
  report.kind = Report::Kind::kCrowdedOut;
  most_at_once_ = std::max<int64_t>(most_at_once_ - 1, 1);
}

void ThreadPool::send(Report report) {
  const bool is_last = report.is_last();
  std::unique_lock lock(mutex_);
  wake_threads_.wait(lock,
                     [&] { return closing_ || std::ssize(reports_) < kReportsPerThread * problem_.most_at_once(); });
  if (is_last) end_job(report);
  untaken_bytes_ += report.snapshot_bytes();
  reports_.push_back(std::move(report));
  wake_coordinator_.notify_one();
  if (!is_last) wake_threads_.wait(lock, [&] { return closing_ || !has_too_much_unsaved(); });
}

}  // namespace hfta::tuner
