#include "tuner/cluster/slurm/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "tuner/base/child.h"

namespace hfta::tuner {
namespace {

constexpr double kMostSecondsToAnswer = 120;

// The cluster that the environment names, in sbatch's order of precedence, or none for the local one. Clusters number
// their jobs apart, so an id means something only within one: of a list, this is the first.
std::string chosen_cluster() {
  for (const char* variable : {"SLURM_CLUSTERS", "SBATCH_CLUSTERS"}) {
    const char* names = std::getenv(variable);
    if (names == nullptr || *names == '\0') continue;
    const std::string first(names, std::strcspn(names, ","));
    return first == "all" ? "" : first;
  }
  return "";
}

// Defaults that would hide our jobs from us, or make them something else. Others, such as SBATCH_ACCOUNT, apply.
bool would_mislead(std::string_view variable) {
  if (!chosen_cluster().empty() && variable == "SLURM_CLUSTERS=" + chosen_cluster()) return false;
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"SQUEUE_", "SCANCEL_", "SBATCH_WAIT=", "SBATCH_ARRAY_INX=", "SBATCH_CLUSTERS=", "SLURM_CLUSTERS="});
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return variable.starts_with(start); });
}

std::vector<std::string> on_chosen_cluster(std::vector<std::string> words) {
  if (const std::string cluster = chosen_cluster(); !cluster.empty()) words.push_back("--clusters=" + cluster);
  return words;
}

std::string output_of(const std::vector<std::string>& words) {
  const AnonymousFile out;
  const AnonymousFile err;
  Child child(
      words,
      {.out = out.descriptor(), .err = err.descriptor(), .gets_terminal_signals = false, .hides = would_mislead});
  const bool has_ended = wait_until([&] { return child.has_ended(); }, kMostSecondsToAnswer);
  if (has_ended && child.succeeded()) return out.contents();
  std::string said = err.contents();
  said.erase(said.find_last_not_of('\n') + 1);
  throw std::runtime_error(fmt::format("{} {}{}", words[0], has_ended ? child.ending() : "did not answer",
                                       said.empty() ? "." : ":\n" + said));
}

}  // namespace

std::vector<QueuedJob> squeue(const std::string& prefix) {
  // Without --sibling, a job that runs elsewhere in a federation shows only as REVOKED.
  return read_queue(
      output_of(on_chosen_cluster({"squeue", "--noheader", "--all", "--sibling", "--states=all",
                                   fmt::format("--user={}", getuid()), fmt::format("--format={}", kQueueFormat)})),
      prefix);
}

std::vector<std::string> sbatch_options(const SlurmSettings& slurm) {
  std::vector<std::string> options = {"--nodes=1", "--ntasks=1", fmt::format("--cpus-per-task={}", slurm.cores())};
  for (const auto& [key, name] : slurm.names) options.push_back(fmt::format("--{}={}", key, name));
  if (slurm.gpus > 0) options.push_back("--gres=gpu:" + slurm.gpus_text());
  if (slurm.memory) options.push_back(fmt::format("--mem={}M", *slurm.memory >> 20));
  if (slurm.minutes) options.push_back(fmt::format("--time={}", *slurm.minutes));
  return on_chosen_cluster(std::move(options));
}

std::string sbatch(const std::string& name, const SlurmSettings& slurm, const std::vector<std::string>& script) {
  // The script keeps its own log, since --output would read a % or a \ in the folder's name as a pattern.
  std::vector<std::string> words = {"sbatch",       "--parsable",         "--requeue",
                                    "--export=ALL", "--output=/dev/null", "--job-name=" + name};
  for (const std::vector<std::string>& more : {sbatch_options(slurm), script}) {
    words.insert(words.end(), more.begin(), more.end());
  }
  const std::string answer = output_of(words);
  if (std::optional<std::string> id = read_job_id(answer)) return std::move(*id);
  throw std::runtime_error(fmt::format("sbatch gave no job's id, but {:?}.", answer));
}

void scancel(const std::vector<std::string>& ids) {
  if (ids.empty()) return;
  std::vector<std::string> words = on_chosen_cluster({"scancel", "--quiet"});
  words.insert(words.end(), ids.begin(), ids.end());
  (void)output_of(words);
}

}  // namespace hfta::tuner
