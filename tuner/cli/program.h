#pragma once

#include "tuner/sweep/own_model.h"

namespace hfta::tuner {

// All of hfta-tune, as a `main`: it reports errors itself, and returns the exit status.
[[nodiscard]] int run_program(int argc, const char* const* argv, const ModelLoader& load);

}  // namespace hfta::tuner
