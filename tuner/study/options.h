#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "search/scheduler.h"
#include "storage/records.h"
#include "tuner/data/tensor_source.h"
#include "tuner/task/own_task.h"
#include "tuner/train/options.h"

namespace hfta::tuner {

inline constexpr const char* kDefaultDatabase = "hfta-tune.db";

// Data that the client has in memory.
struct TensorData {
  std::array<Batch, 3> parts;  // The main rows, then those to validate and to test on. One that is not given is empty.
  Rereader reread;
  // For a part that is not in `parts`. It gets its arguments, the sweep, and the bytes of batches that it may keep.
  std::array<std::function<Loader(const search::Params&, const Sweep&, int64_t memory)>, 3> loaders;
};

// All that a client gives a study besides the sweep.
struct StudyOptions {
  std::filesystem::path database = kDefaultDatabase;
  std::vector<std::string> overrides;  // Changes to the sweep, each KEY=VALUE.
  std::optional<std::string> target;   // The column to predict.
  bool extend = false;                 // Lets a stored sweep gain trials or values.
  bool retry_failed = false;
  bool replace = false;  // Deletes a stored sweep of the same name, once the new one is known to run.
  RunOptions run{.threads = available_cores()};

  ModelLoader load_model;          // For `model: FILE:NAME`.
  std::optional<OwnModel> model;   // The client's own, which every sweep then has.
  std::optional<TensorData> data;  // With it, the sweep needs no data.path.

  // With OwnModel::has_search. As search::Scheduler::decide, but new trials need only their own parameters.
  std::function<search::Decision(const storage::Results&)> decide;
  // Hears of each epoch, from 1, once it is stored. It holds the sweep up, and must not throw.
  std::function<void(const search::Trial&, int64_t epoch, const storage::Metrics&)> on_epoch;

  // Starts a process that calls `serve`. Default: this executable.
  std::vector<std::string> worker_command;
  // Writes `model` and `data` to a file, if a worker's process would not have them. `serve` takes its reader.
  std::function<void(const std::filesystem::path&)> write_payload;
};

}  // namespace hfta::tuner
