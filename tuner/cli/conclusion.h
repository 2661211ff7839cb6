#pragma once

#include "tuner/cli/run_commands.h"

namespace hfta::tuner {

// Tells how a `run` or `resume` ended, what it found and what to do next. Returns the exit status.
[[nodiscard]] int conclude(const Outcome& outcome, const Dataset& dataset, const RunFlags& flags);

}  // namespace hfta::tuner
