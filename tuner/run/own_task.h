#pragma once

#include <functional>
#include <string>

#include "fused/task.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

// Training a model that is the user's own code. Every sweep here has one.
namespace hfta::tuner {

// What one trial asks of that code.
struct ModelRequest {
  search::Params arguments;
  TaskShape shape;
  bool with_task_metrics = false;
};

struct ModelCode {
  // As fused::Recipe::build, with one phase. Evaluation gives the loss, each of the model's own metrics and then, if
  // they are asked for, the task's: the accuracy, or the mean squared and the mean absolute error. Last, if the
  // shape needs them, come its outputs: [labels, classes] or [rows, amounts].
  std::function<fused::Task(const ModelRequest&)> build;
};

struct Model;
[[nodiscard]] OwnModel own_model_of(const Model& model);

// A model with a loss of its own may have any kind of output, so it has the task's metrics only if one is the
// objective.
[[nodiscard]] bool has_task_metrics(const Sweep& sweep);

[[nodiscard]] ModelRequest model_request(const Sweep& sweep, const search::Params& params, const TaskShape& shape);

// Tries the model on a few rows, in a sample of the sweep's trials, until one works. Gives a fingerprint of what that
// one did, which is empty if it never does the same twice. Throws InputError, with the first failure, if none works.
// Call it before anything trains.
[[nodiscard]] std::string fingerprint_model(const Sweep& sweep, const Dataset& dataset);

// Whether the code of `wanted` does what the fingerprint of `stored` says.
[[nodiscard]] bool is_same_model(const Sweep& stored, const Sweep& wanted, const Dataset& dataset);
// The same for a table that is not at hand, on blank rows. Code that branches on its inputs may then seem to differ.
[[nodiscard]] bool is_same_model(const Sweep& stored, const Sweep& wanted, const TaskShape& shape);

}  // namespace hfta::tuner
