#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/cluster/exchange.h"

// What runs in a Slurm job: a worker pool, named after the job, that stays for as long as there is work.
namespace hfta::tuner {

// The first argument of a job's program. The others are its checkpoint folder and its setup id.
inline constexpr const char* kBatchJobFlag = "--as-slurm-job";

// Writes the script, and returns it with its arguments. Its text is always the same, so no user's text is ever code.
[[nodiscard]] std::vector<std::string> write_batch_script(const Exchange& exchange,
                                                          const std::vector<std::string>& program);

// Whether a coordinator wrote one and was then killed, so that the sweep may still have jobs.
[[nodiscard]] bool has_batch_script(const Exchange& exchange);
void remove_batch_script(const Exchange& exchange);

[[nodiscard]] std::filesystem::path log_of(const Exchange& exchange, const std::string& job_id);

// Returns after a checkpoint, on a signal, when the exchange closes, or after minutes with nothing to do.
// Throws std::runtime_error if no worker can work.
void run_batch_job(const Exchange& exchange, const std::vector<std::string>& program);

}  // namespace hfta::tuner
