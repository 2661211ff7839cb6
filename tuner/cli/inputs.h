#pragma once

#include <filesystem>

#include "tuner/cli/run_commands.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"
#include "tuner/train/machine.h"

// Reading what a command was given, and telling the user what was understood.
namespace hfta::tuner {

// Prints the sweep's notices and warnings.
void say_remarks(const Sweep& sweep);
// Reads a sweep file, or makes the default sweep of a table, and prints those.
[[nodiscard]] Sweep read_sweep_aloud(const std::filesystem::path& file, const RunFlags& flags);

// Checks that the sweep suits the data, and prints the data's description and notices.
void introduce_data(const Sweep& sweep, const Dataset& dataset);

// A GPU of this process is first checked against the CPU. If it passes, this prints its memory and where the data lies.
// If not, `auto` takes the CPU with a warning, and a named GPU is an InputError.
[[nodiscard]] Machine claim_machine_aloud(const RunOptions& options, const Dataset& dataset, const Sweep& sweep);

}  // namespace hfta::tuner
