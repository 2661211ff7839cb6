#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/data/tensor_source.h"
#include "tuner/task/own_task.h"
#include "tuner/train/options.h"

namespace hfta::tuner {

inline constexpr const char* kDefaultDatabase = "hfta-tune.db";

// Data that the client has in memory.
struct TensorData {
  std::array<Batch, 3> parts;  // The main rows, then those to validate and to test on. One that is not given is empty.
  Rereader reread;
};

// All that a client gives a study besides the sweep.
struct StudyOptions {
  std::filesystem::path database = kDefaultDatabase;
  std::vector<std::string> overrides;  // Changes to the sweep, each KEY=VALUE.
  std::optional<std::string> target;   // The column to predict.
  bool extend = false;                 // Lets a stored sweep gain trials or values.
  bool retry_failed = false;
  RunOptions run{.threads = available_cores()};

  ModelLoader load_model;          // For `model: FILE:NAME`.
  std::optional<OwnModel> model;   // The client's own, which every sweep then has.
  std::optional<TensorData> data;  // With it, the sweep needs no data.path.

  // Starts a process that calls `serve`. Default: this executable.
  std::vector<std::string> worker_command;
  // Writes `model` and `data` to a file, if a worker's process would not have them. `serve` takes its reader.
  std::function<void(const std::filesystem::path&)> write_payload;
};

}  // namespace hfta::tuner
