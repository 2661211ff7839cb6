#pragma once

#include <filesystem>

#include "tuner/cli/run_commands.h"
#include "tuner/data/dataset.h"
#include "tuner/run/machine.h"
#include "tuner/sweep/sweep.h"

// Reading what a command was given, and telling the user what was understood.
namespace hfta::tuner {

// Prints the sweep's notices and warnings.
void say_remarks(const Sweep& sweep);
// Reads a sweep file, or makes the default sweep of a table, and prints those.
[[nodiscard]] Sweep read_sweep_aloud(const std::filesystem::path& file, const RunFlags& flags);

// Checks that the sweep suits the data, and prints the data's description and notices.
void introduce_data(const Sweep& sweep, const Dataset& dataset);

// On a GPU, prints which it is, its memory and where the data lies.
[[nodiscard]] Machine claim_machine_aloud(const RunOptions& options, const Dataset& dataset,
                                          const SlurmSettings& slurm = {});

}  // namespace hfta::tuner
