#pragma once

#include <string>
#include <vector>

#include "tuner/cluster/slurm/answers.h"
#include "tuner/sweep/slurm_settings.h"

// Slurm's own programs, from PATH. Each word goes to them as one argument, with no shell in between.
// All of these throw std::runtime_error, with what the program said, if it is missing, fails or does not answer.
namespace hfta::tuner {

// This user's jobs whose names start so. Those that ended are there for some minutes more.
[[nodiscard]] std::vector<QueuedJob> squeue(const std::string& prefix);

// The options that ask for what the settings say, on the cluster that SLURM_CLUSTERS or SBATCH_CLUSTERS names.
[[nodiscard]] std::vector<std::string> sbatch_options(const SlurmSettings& slurm);

// Submits a script with its arguments, and returns the job's id.
[[nodiscard]] std::string sbatch(const std::string& name, const SlurmSettings& slurm,
                                 const std::vector<std::string>& script);

// A running job gets SIGTERM, and SIGKILL after the cluster's KillWait.
void scancel(const std::vector<std::string>& ids);

}  // namespace hfta::tuner
