#pragma once

#include <memory>

#include "storage/writer.h"
#include "tuner/study/options.h"
#include "tuner/train/executor.h"

// Chooses and starts a study's executor.
namespace hfta::tuner {

// Sets the executor to Slurm if the options do not say where to train, and the stored sweep of this name was killed
// while it ran there.
void follow_slurm_jobs(const std::string& name, StudyOptions& options);

// The executor for the workers of the problem's machine, or for this process if it has none. Either way, it takes over
// or cancels the workers of a coordinator that was killed. `folder` has the sweep's checkpoints. The writer must
// outlive the executor.
[[nodiscard]] std::unique_ptr<Executor> start_executor(Problem& problem, const storage::Sweep& record,
                                                       const storage::Writer& writer,
                                                       const std::filesystem::path& folder,
                                                       const StudyOptions& options);

// The command that starts a worker.
[[nodiscard]] std::vector<std::string> worker_program(const StudyOptions& options);

}  // namespace hfta::tuner
