#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "storage/writer.h"
#include "tuner/cli/run_commands.h"
#include "tuner/train/executor.h"

// Which executor a command gets.
namespace hfta::tuner {

// If the flags do not say where to train, and the stored sweep of this name was killed while it ran on Slurm, they now
// say Slurm.
void follow_slurm_jobs(const std::string& name, RunFlags& flags);

// The executor for the workers of the problem's machine, or for this process if it has none. Either way, it sees to
// those of a coordinator that was killed. `folder` has the sweep's checkpoints. The writer must outlive the executor.
[[nodiscard]] std::unique_ptr<Executor> start_executor(Problem& problem, const storage::Sweep& record,
                                                       const storage::Writer& writer,
                                                       const std::filesystem::path& folder, const RunFlags& flags);

// The command that starts a worker.
[[nodiscard]] std::vector<std::string> worker_program(const RunFlags& flags);

}  // namespace hfta::tuner
