#pragma once

#include <functional>

namespace CLI {
class App;
}

namespace hfta::tuner {

// Adds the subcommands that only read a database: leaderboard, list, show and export. While `app` parses, the one that
// the user chose sets `action`, which does the work and returns the exit status. It throws InputError for bad input.
void add_result_commands(CLI::App& app, std::function<int()>& action);

}  // namespace hfta::tuner
