#include "tuner/slurm/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <stdexcept>

#include "tuner/input/numbers.h"
#include "tuner/workers/child.h"

namespace hfta::tuner {
namespace {

constexpr double kMostSecondsToAnswer = 120;

// Defaults that would hide our jobs from us, or make them something else. Others, such as SBATCH_ACCOUNT, apply.
bool would_mislead(std::string_view variable) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"SQUEUE_", "SCANCEL_", "SBATCH_WAIT=", "SBATCH_ARRAY_INX=", "SBATCH_CLUSTERS=", "SLURM_CLUSTERS="});
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return variable.starts_with(start); });
}

std::string output_of(const std::vector<std::string>& words) {
  const NamelessFile out;
  const NamelessFile err;
  Child child(words,
              {.out = out.descriptor(), .err = err.descriptor(), .hears_terminal = false, .hides = would_mislead});
  const bool has_ended = wait_until([&] { return child.has_ended(); }, kMostSecondsToAnswer);
  if (has_ended && child.succeeded()) return out.contents();
  std::string said = err.contents();
  said.erase(said.find_last_not_of('\n') + 1);
  throw std::runtime_error(fmt::format("{} {}{}", words[0], has_ended ? child.ending() : "did not answer",
                                       said.empty() ? "." : ":\n" + said));
}

}  // namespace

bool QueuedJob::has_ended() const {
  static const std::set<std::string> kEnds = {"BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE", "FAILED",
                                              "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED",  "TIMEOUT"};
  return kEnds.contains(state);
}

std::vector<QueuedJob> squeue(const std::string& prefix) {
  std::istringstream lines(output_of(
      {"squeue", "--noheader", "--all", "--states=all", fmt::format("--user={}", getuid()), "--format=%i|%T|%j|%r"}));
  std::vector<QueuedJob> jobs;
  for (std::string line; std::getline(lines, line);) {
    QueuedJob job;
    std::istringstream fields(line);
    for (std::string* field : {&job.id, &job.state, &job.name, &job.reason}) std::getline(fields, *field, '|');
    if (job.name.starts_with(prefix) && whole_number(job.id)) jobs.push_back(std::move(job));
  }
  return jobs;
}

std::vector<std::string> sbatch_options(const SlurmSettings& slurm) {
  std::vector<std::string> options = {"--nodes=1", "--ntasks=1", fmt::format("--cpus-per-task={}", slurm.cores())};
  for (const auto& [key, name] : slurm.names) options.push_back(fmt::format("--{}={}", key, name));
  if (slurm.gpus > 0) options.push_back("--gres=gpu:" + slurm.gpus_text());
  if (slurm.memory) options.push_back(fmt::format("--mem={}M", *slurm.memory >> 20));
  if (slurm.minutes) options.push_back(fmt::format("--time={}", *slurm.minutes));
  return options;
}

std::string sbatch(const std::string& name, const SlurmSettings& slurm, const std::vector<std::string>& script) {
  // The script keeps its own log, since --output would read a % or a \ in the folder's name as a pattern.
  std::vector<std::string> words = {"sbatch",       "--parsable",         "--requeue",
                                    "--export=ALL", "--output=/dev/null", "--job-name=" + name};
  for (const std::vector<std::string>& more : {sbatch_options(slurm), script}) {
    words.insert(words.end(), more.begin(), more.end());
  }
  const std::string answer = output_of(words);
  std::istringstream lines(answer);  // A cluster's own wrapper may print more than ID or ID;CLUSTER.
  for (std::string line; std::getline(lines, line);) {
    if (std::string id = line.substr(0, line.find(';')); whole_number(id)) return id;
  }
  throw std::runtime_error(fmt::format("sbatch gave no job's id, but {:?}.", answer));
}

void scancel(const std::vector<std::string>& ids) {
  if (ids.empty()) return;
  std::vector<std::string> words = {"scancel", "--quiet"};
  words.insert(words.end(), ids.begin(), ids.end());
  (void)output_of(words);
}

}  // namespace hfta::tuner
