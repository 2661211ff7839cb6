#include "tuner/cluster/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "tuner/cluster/worker.h"

namespace hfta::tuner {

bool Dispatcher::OpenJob::advance(const RunUpdate& update) {
  const auto run = steps.find({update.member.trial, update.member.run});
  if (run == steps.end()) return false;
  if (has_work(update.run, update.member.epochs)) {
    return std::exchange(run->second, std::max(run->second, update.run.steps)) < update.run.steps;
  }
  steps.erase(run);
  return true;
}

Dispatcher::Dispatcher(Exchange exchange, std::unique_ptr<Launcher> launcher, int64_t most_unsaved,
                       std::function<bool()> is_ours)
    : exchange_(std::move(exchange)),
      launcher_(std::move(launcher)),
      most_unsaved_(most_unsaved),
      is_ours_(std::move(is_ours)) {
  for (const Claim& claim : exchange_.claims()) inherited_[claim.array()] = claim.ticket;
}

Dispatcher::~Dispatcher() {
  if (!is_ours_()) {
    launcher_->disown();
    return;
  }
  launcher_.reset();
  exchange_.close();
}

void Dispatcher::submit(Job job) {
  const auto inherited = inherited_.extract(job.array);
  OpenJob& open = open_[inherited ? inherited.mapped() : exchange_.post(job)];
  open.array = job.array;
  for (const JobSlot& slot : job.slots) {
    if (has_work(slot.run, slot.member.epochs)) open.steps[{slot.member.trial, slot.member.run}] = slot.run.steps;
  }
}

std::vector<Report> Dispatcher::take_reports(std::chrono::milliseconds timeout) {
  const auto now = std::chrono::steady_clock::now();
  std::this_thread::sleep_until(std::min(next_poll_, now + timeout));
  if (next_poll_ > now + timeout) return {};

  if (!is_ours_()) throw std::runtime_error("the sweep has another coordinator now.");
  if (signals_.stop && !std::exchange(is_stopping_, true)) {
    exchange_.withdraw();
    launcher_->stop();
  }
  launcher_->poll(std::ssize(open_));
  std::vector<Report> reports = read_reports();
  if (!waits_for_saving()) next_poll_ = std::chrono::steady_clock::now() + launcher_->poll_interval();
  return reports;
}

std::vector<Report> Dispatcher::read_reports() {
  std::vector<Report> reports;
  for (const auto& [ticket, path] : exchange_.report_files()) {
    if (unsaved_bytes_ > most_unsaved_) break;
    const auto open = open_.find(ticket);
    if (!unsaved_.insert(path).second || open == open_.end()) continue;
    Report& report = reports.emplace_back(load_report(path, open->second.array));
    has_duplicates_ |=
        std::erase_if(report.updates, [&](const RunUpdate& one) { return !open->second.advance(one); }) > 0;
    unsaved_bytes_ += report.snapshot_bytes();
    if (!report.updates.empty()) {
      unreadable_ = 0;
      launcher_->note_progress();
    }
    if (report.is_last()) open_.erase(open);
  }
  return reports;
}

Report Dispatcher::load_report(const std::filesystem::path& path, int64_t array) {
  constexpr int64_t kMostUnreadable = 100;  // A power cut can damage one of each job.
  try {
    WorkerReport sent = read_report(path);
    signals_.epochs += sent.epochs;
    signals_.training_seconds += sent.training_seconds;
    return std::move(sent.report);
  } catch (const CheckpointError& error) {
    if (++unreadable_ > kMostUnreadable + std::ssize(open_)) {
      throw std::runtime_error(fmt::format("the workers' reports cannot be read. Is the disk full?\n{}", error.what()));
    }
    return {.array = array,
            .kind = Report::Kind::kStopped,
            .notice = "warning: a worker's report cannot be read. Its trials go on from their checkpoints."};
  }
}

bool Dispatcher::waits_for_saving() {
  return has_duplicates_ || unsaved_bytes_ > most_unsaved_ || unsaved_.size() >= kMostUnreadReports;
}

void Dispatcher::note_saved() {
  inherited_.clear();
  // Jobs go before their reports, or the next coordinator might wait for a last report that is gone.
  for (const Claim& claim : exchange_.claims()) {
    if (!open_.contains(claim.ticket)) exchange_.remove(claim);
  }
  std::erase_if(unsaved_, [](const std::filesystem::path& path) {
    std::error_code error;
    std::filesystem::remove(path, error);
    return !error;
  });
  unsaved_bytes_ = 0;
  has_duplicates_ = false;
}

}  // namespace hfta::tuner
