#pragma once

#include "tuner/study/options.h"

namespace hfta::tuner {

// All of hfta-tune, as a `main`: it reports errors itself, and returns the exit status. The options give what no flag
// does: the model or its loader, and the worker command.
[[nodiscard]] int run_program(int argc, const char* const* argv, const StudyOptions& options);

}  // namespace hfta::tuner
