#pragma once

#include "tuner/cli/flags.h"
#include "tuner/study/study.h"

namespace hfta::tuner {

// Tells how a `run` or `resume` ended, what it found and what to do next. Returns the exit status.
[[nodiscard]] int conclude(const Outcome& outcome, const StudyOptions& options);

// For `plan` and `sample`.
void print_plan(const Sweep& sweep, const StudyPlan& plan, bool json);
void print_sample(const Sweep& sweep, int64_t count);

// Adds the subcommands that only read a database: leaderboard, list, arrays, show, report, export and predict. The
// chosen one runs as its callback, and throws if it fails. The options give the program's model and its loader.
void add_result_commands(CLI::App& app, const StudyOptions& options);

}  // namespace hfta::tuner
