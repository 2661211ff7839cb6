#pragma once

#include "tuner/cli/flags.h"

namespace hfta::tuner {

// Adds the subcommands that only read a database: leaderboard, list, arrays, show, report, export and predict. The
// chosen one runs as its callback, and throws if it fails. The options give the program's model and its loader.
void add_result_commands(CLI::App& app, const StudyOptions& options);

}  // namespace hfta::tuner
