#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "search/settings.h"
#include "tuner/sweep/data_settings.h"
#include "tuner/sweep/layer_list.h"
#include "tuner/sweep/own_model.h"
#include "tuner/sweep/slurm_settings.h"

namespace hfta::tuner {

// Which epoch gives a trial its value.
enum class Summary { kLast, kBest };

// The goal and the target are in search::Settings.
struct Metric {
  std::string name = "val_loss";  // With data, one of those in metrics.h.
  Summary summary = Summary::kLast;
  std::vector<std::string> also;  // Metrics of all rows to measure beside it, in the order of metrics.h, or "all".
};

enum class OnFailure { kContinue, kStop };

struct CheckpointSettings {
  int64_t keep = 3;      // The best this many finished trials keep their weights. `all` reads as the largest int64_t.
  double interval = 30;  // Seconds between two checkpoints of a live trial. May be 0 or a fraction.
};

struct EnsembleSettings {
  int64_t size = 16;   // How many times a trial is picked, the same or another.
  bool refit = false;  // Whether each pick is then trained again on all the rows.
};

// A sweep file, read and checked, with every default filled in. docs/sweep-files.md describes each key.
struct Sweep {
  std::string name;  // Default: the file's name without its extension.
  search::Settings search;
  Metric metric;
  std::optional<DataSettings> data;   // Without it, parameters are not checked and the sweep cannot run.
  LayerList layers;                   // Of `model: layers`.
  std::optional<OwnModel> own_model;  // It takes the place of the `model` parameter.
  int64_t repeats = 1;
  std::optional<int64_t> patience;         // A run ends after this many epochs in a row without a better metric.
  std::optional<int64_t> steps_per_epoch;  // Default: one pass over the training rows.
  std::optional<double> time_limit;        // Seconds.
  OnFailure on_failure = OnFailure::kContinue;
  CheckpointSettings checkpoints;
  std::optional<EnsembleSettings> ensemble;
  std::optional<double> hang_timeout;  // Seconds. See tuner/cluster/worker_pool.h.
  SlurmSettings slurm;
  search::Params defaults;  // What `trial_settings` gives the parameters that a trial lacks.

  // The rest describes the file and is not stored.
  bool overrides_keep = false;        // checkpoints.keep comes from an override.
  bool gives_strict = false;          // early_terminate.strict is not left to its default.
  std::vector<std::string> notices;   // For standard error. Each starts with its place, and has no prefix.
  std::vector<std::string> warnings;  // The same, for what is probably a mistake.
  // Of "", "method", "metric", "layers", "ensemble" and each "parameters.NAME", for messages.
  std::map<std::string, std::string> places;

  [[nodiscard]] int64_t runs_per_trial() const { return repeats * (data ? data->folds : 1); }
};

// These all throw InputError, naming the place, the cause and the fix. Each override is KEY=VALUE, as --set takes.
// With no loader, `model: FILE:NAME` is an unknown model.
[[nodiscard]] Sweep read_sweep(const std::filesystem::path& file, std::span<const std::string> overrides = {},
                               const ModelLoader& load = {});

// Only its text, up to the size that docs/limits.md states.
[[nodiscard]] std::string read_sweep_text(const std::filesystem::path& file);

// Reads text in memory. `file` names it in messages, and is where the data path starts from. If `file` is empty,
// messages call it "sweep" and give no lines.
[[nodiscard]] Sweep parse_sweep(std::string_view text, const std::filesystem::path& file,
                                std::span<const std::string> overrides = {}, const ModelLoader& load = {});

// The same for a program that has the model, and maybe the data. So `data` needs no path, and may be left out.
[[nodiscard]] Sweep parse_sweep_for(OwnModel model, std::string_view text, const std::filesystem::path& file,
                                    std::span<const std::string> overrides = {});

// Reads what `to_json` wrote. `origin` names it in messages. Paths come back as they were written.
[[nodiscard]] Sweep sweep_from_json(std::string_view json, const std::string& origin,
                                    std::span<const std::string> overrides = {});

// The sweep as the tree of a sweep file that leaves nothing to a default, with the further keys `defaults` and
// `own_model`. Two sweeps that mean the same give the same tree.
[[nodiscard]] Node resolved_settings(const Sweep& sweep);

// That tree as JSON. It holds every default, so it means the same to a later version with other defaults.
[[nodiscard]] std::string to_json(const Sweep& sweep);

// A configuration as a JSON object on one line.
[[nodiscard]] std::string to_json(const search::Params& params);

// Throws InputError unless the sweep can be run: it needs data, and a vast grid needs a run_cap.
void check_runnable(const Sweep& sweep);

// Throws InputError if the metric or a parameter does not suit the task. Call it once the task is inferred.
void check_task(const Sweep& sweep, TaskKind task);

}  // namespace hfta::tuner
