#pragma once

#include "tuner/sweep/own_model.h"

namespace hfta::tuner {

// All of hfta-tune, as a `main`: it reports errors itself, and returns the exit status. `program` is the command that
// leads to this call, if that takes more than this process's executable.
[[nodiscard]] int run_program(int argc, const char* const* argv, const ModelLoader& load,
                              std::vector<std::string> program = {});

}  // namespace hfta::tuner
