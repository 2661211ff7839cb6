#pragma once

#include "tuner/study/options.h"

namespace hfta::tuner {

// Reads what StudyOptions::write_payload wrote.
using PayloadReader = std::function<std::pair<OwnModel, TensorData>(const std::filesystem::path&)>;

// If `words` are the arguments with which a study starts a worker or a Slurm job, does that work and returns the exit
// status. The options give only the model and the worker command. A worker checks that its build, data and model are
// the coordinator's, and reports any failure to its pool.
[[nodiscard]] std::optional<int> serve(const std::vector<std::string>& words, const StudyOptions& options,
                                       const PayloadReader& read_payload = {});

}  // namespace hfta::tuner
