#pragma once

#include <functional>
#include <string>

#include "fused/exec/array.h"
#include "tuner/data/batches.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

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
};

// A model with a loss of its own may have any kind of output, so it has the task's metrics only if one is the
// objective.
[[nodiscard]] bool has_task_metrics(const Sweep& sweep);

[[nodiscard]] ModelRequest model_request(const Sweep& sweep, const search::Params& params, const TaskShape& shape);

// Tries the model on a few rows, and fills in how it takes rows and is scored, and its fingerprint. Throws InputError,
// with the first failure, if it works in no trial of a sample.
void inspect_model(Sweep& sweep, const Dataset& dataset);

// The same in a worker, with `stored` as the coordinator made it. Returns whether the two have the same code. It tries
// only one trial, since another may crash the process.
[[nodiscard]] bool inspect_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset);

}  // namespace hfta::tuner
