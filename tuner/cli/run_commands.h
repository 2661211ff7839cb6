#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "storage/database.h"
#include "tuner/cli/defaults.h"
#include "tuner/coordinate/effort.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"
#include "tuner/train/options.h"

// The commands that train. Each returns the exit status, and throws InputError or storage::Refusal for bad input.
namespace hfta::tuner {

struct RunFlags {
  std::filesystem::path database = kDefaultDatabase;
  std::vector<std::string> overrides;  // KEY=VALUE
  std::optional<std::string> target;   // The column to predict.
  bool extend = false;
  bool retry_failed = false;
  RunOptions options;
  ModelLoader load_model;
  std::optional<OwnModel> model;     // The program's own, which every sweep then has.
  std::vector<std::string> program;  // The command that starts a worker. Default: this program.
  // If the model and the data are in no file that the sweep names, writes one for workers: see worker_commands.h.
  std::function<void(const std::filesystem::path&)> pack;
};

[[nodiscard]] int run_command(const std::filesystem::path& file, RunFlags flags);
[[nodiscard]] int resume_command(const std::optional<std::string>& name, RunFlags flags);

// The code of a stored sweep's model: the program's own, or that of the file which the sweep names.
[[nodiscard]] OwnModel find_model(const Sweep& sweep, const storage::Database& database, const RunFlags& flags);

struct Outcome {
  Ending ending = Ending::kFinished;
  Sweep sweep;  // As it ran, which for a stored one is with the defaults that it began with.
  storage::Results results;
};

// The work of `run_command`, for a caller that has read the sweep and the data. It writes nothing to standard output.
[[nodiscard]] Outcome run_sweep(Sweep sweep, const Dataset& dataset, const RunFlags& flags,
                                std::chrono::steady_clock::time_point start);

}  // namespace hfta::tuner
