#include "tuner/slurm/answers.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "tuner/input/ascii.h"

namespace hfta::tuner {
namespace {

bool is_job_id(const std::string& text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

}  // namespace

bool QueuedJob::has_ended() const {
  static const std::set<std::string> kEnds = {"BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE", "FAILED",
                                              "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED",  "TIMEOUT"};
  return kEnds.contains(state);
}

std::vector<QueuedJob> read_queue(const std::string& answer, const std::string& prefix) {
  std::istringstream lines(answer);
  std::vector<QueuedJob> jobs;
  for (std::string line; std::getline(lines, line);) {
    QueuedJob job;
    std::istringstream fields(line);
    for (std::string* field : {&job.id, &job.state, &job.name, &job.reason}) std::getline(fields, *field, '|');
    if (job.name.starts_with(prefix) && is_job_id(job.id)) jobs.push_back(std::move(job));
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
