#include <algorithm>

#include "tests/fuzz/targets.h"
#include "tuner/base/error.h"
#include "tuner/base/unicode.h"
#include "tuner/cluster/slurm/answers.h"

namespace hfta::fuzz {

void slurm(const std::string& bytes) {
  std::vector<std::string> ids;
  for (const tuner::QueuedJob& job : tuner::read_queue(bytes, "hfta-")) {
    require(job.name.starts_with("hfta-"), "no other job is taken for ours");
    ids.push_back(job.id);
  }
  if (const auto id = tuner::read_job_id(bytes)) ids.push_back(*id);
  if (ids.empty()) throw tuner::InputError("no job");
  for (const std::string& id : ids) {  // It goes to scancel, and into a file's name.
    require(!id.empty() && std::ranges::all_of(id, tuner::is_digit), "a job's id is only digits");
  }
}

}  // namespace hfta::fuzz
