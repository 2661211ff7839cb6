#pragma once

namespace CLI {
class App;
}

namespace hfta::tuner {

// Adds the subcommands that only read a database: leaderboard, list, arrays, show, report and export. The chosen one
// runs as its callback, and throws if it fails.
void add_result_commands(CLI::App& app);

}  // namespace hfta::tuner
