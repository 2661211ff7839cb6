#pragma once

#include "tuner/cli/run_commands.h"

namespace CLI {
class App;
}

namespace hfta::tuner {

// Adds `predict`, which only reads the database. Of the flags it takes the program's model and its loader.
void add_predict_command(CLI::App& app, const RunFlags& flags);

}  // namespace hfta::tuner
