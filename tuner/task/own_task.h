#pragma once

#include <functional>
#include <string>

#include "fused/core/own_optimizer.h"
#include "fused/exec/array.h"
#include "tuner/data/batches.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/trial_settings.h"

// Training a model that is the user's own code. Every sweep here has one.
namespace hfta::tuner {

// What one trial asks of that code.
struct ModelRequest {
  search::Params arguments;
  TaskShape shape;
  bool with_task_metrics = false;
  bool measures_in_step = false;  // Whether a step of evaluation gives the model's own metrics, on its batch.
  int64_t fixed_rows = 0;         // The only number of rows that the model takes, or 0.
};

// The same of its optimizer.
struct OptimizerRequest {
  ModelRequest model;
  int64_t epochs = 0;
  int64_t updates_per_epoch = 0;
  double clip_norm = 0;
};

// For each slot of an array, what one step of evaluation would give for all the rows, with `measures_in_step`.
using Means = std::vector<std::vector<double>>;

struct ModelCode {
  // As fused::Recipe::build, with one phase. Evaluation gives the loss and, if they are asked for, the model's own
  // metrics and the task's: the accuracy, or the mean squared and the mean absolute error. Then comes whatever `score`
  // needs. Last, if the shape needs them, are its outputs: [labels, classes] or [rows, amounts].
  std::function<fused::Task(const ModelRequest&)> build;

  // Code that has no metrics, and whose loss is a mean over the rows, needs none of the rest.
  // Decides how to score `rows` rows, by trying two batches of different sizes.
  std::function<OwnModel::Scoring(const ModelRequest&, const Batch&, const Batch&, int64_t rows)> find_scoring;
  // Evaluates an array, and shows `read` each batch once.
  std::function<Means(const ModelRequest&, fused::Array&, BatchSource&, const fused::Array::OutputReader& read)> score;
  std::function<std::string()> source_digest;  // Two hashes, with a space: of the code, and of its constants.

  // With OwnModel::has_step. Evaluates a batch, and gives the names of the metrics that every step then has.
  std::function<std::vector<std::string>(const ModelRequest&, const Batch&)> find_metrics;
  // With OwnModel::has_optimizer. The first is as fused::Recipe::own_optimizer. The second gives text that changes with
  // what the optimizer and its schedule do.
  std::function<std::unique_ptr<fused::OwnOptimizer>(const OptimizerRequest&, c10::Device)> make_optimizer;
  std::function<std::string(const OptimizerRequest&)> describe_optimizer;
  // With loaders. The names of those arguments that decide the batches.
  std::function<std::vector<std::string>(const search::Params& arguments)> loader_arguments;
};

// A model with a loss of its own may have any kind of output, so it has the task's metrics only if one is the
// objective.
[[nodiscard]] bool has_task_metrics(const Sweep& sweep);

[[nodiscard]] ModelRequest model_request(const Sweep& sweep, const search::Params& params, const TaskShape& shape);

[[nodiscard]] OptimizerRequest optimizer_request(ModelRequest model, const TrialSettings& trial,
                                                 int64_t steps_per_epoch);

// What a trial gives to Rows::load.
[[nodiscard]] search::Params loader_arguments(const Sweep& sweep, const search::Params& params);

// Tries the model on a few rows, and fills in how it takes rows and is scored, and its fingerprint. Throws InputError,
// with the first failure, if it works in no trial of a sample.
void inspect_model(Sweep& sweep, const Dataset& dataset);

// A sentence for each varied argument that makes no difference to what the inspected model does.
[[nodiscard]] std::vector<std::string> idle_parameter_warnings(const Sweep& sweep, const Dataset& dataset);

// The same as `inspect_model` in a worker, with `stored` as the coordinator made it. Returns whether the two have the
// same code. It tries only one trial, since another may crash the process.
[[nodiscard]] bool inspect_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset);

}  // namespace hfta::tuner
