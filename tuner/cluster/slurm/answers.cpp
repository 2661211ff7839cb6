#include "tuner/cluster/slurm/answers.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "tuner/base/unicode.h"

namespace hfta::tuner {
namespace {

bool is_job_id(const std::string& text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

// In a federation each cluster prints a line for a job. The one with the highest precedence gives its state.
int precedence(const QueuedJob& job) {
  if (job.state == "REVOKED") return 0;
  return job.has_ended() ? 1 : job.may_have_workers() ? 3 : 2;
}

}  // namespace

bool QueuedJob::has_ended() const {
  static const std::set<std::string> kEnds = {"BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE", "FAILED",
                                              "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
  return kEnds.contains(state);
}

bool QueuedJob::may_have_workers() const {
  static const std::set<std::string> kStates = {"COMPLETING", "RESIZING", "REVOKED",  "RUNNING",
                                                "SIGNALING",  "STOPPED",  "SUSPENDED"};
  return kStates.contains(state);
}

bool QueuedJob::is_stuck() const {
  // The reasons are "launch failed requeued held", "user env retrieval failed requeued held", "job requeued in held
  // state" and their like.
  return state == "RESV_DEL_HOLD" || reason == "JobHoldMaxRequeue" || reason.find("requeued") != std::string::npos;
}

std::vector<QueuedJob> read_queue(const std::string& answer, const std::string& prefix) {
  std::istringstream lines(answer);
  std::vector<QueuedJob> jobs;
  for (std::string line; std::getline(lines, line);) {
    QueuedJob job;
    std::istringstream fields(line);
    for (std::string* field : {&job.id, &job.state, &job.name, &job.reason}) std::getline(fields, *field, '|');
    if (!job.name.starts_with(prefix) || !is_job_id(job.id)) continue;
    const auto sibling = std::ranges::find(jobs, job.id, &QueuedJob::id);
    if (sibling == jobs.end()) {
      jobs.push_back(std::move(job));
    } else if (precedence(job) > precedence(*sibling)) {
      *sibling = std::move(job);
    }
  }
  return jobs;
}

std::optional<std::string> read_job_id(const std::string& answer) {
  std::istringstream lines(answer);
  for (std::string line; std::getline(lines, line);) {
    if (std::string id = line.substr(0, line.find(';')); is_job_id(id)) return id;
  }
  return std::nullopt;
}

}  // namespace hfta::tuner
