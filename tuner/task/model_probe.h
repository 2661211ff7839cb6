#pragma once

#include "fused/capture/devices.h"
#include "fused/core/random.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {

// Stored fingerprints depend on these.
inline constexpr int64_t kTrialsToTry = 64;
inline constexpr int64_t kRowsToTry = 6;

// Builds the user's model as a trial of the sweep would, on the CPU, to try it on a few rows.
struct ModelProbe {
  const ModelCode& code;
  const Sweep& sweep;
  TaskShape shape;
  int64_t rows = kRowsToTry;

  [[nodiscard]] ModelRequest request(const search::Trial& trial, bool measures_in_step) const {
    ModelRequest request = model_request(sweep, trial.params, shape);
    request.shape.class_weights.clear();  // They come from the data, which has its own fingerprint.
    request.shape.needs_outputs = !output_metrics(sweep, shape.kind).empty();
    request.measures_in_step = measures_in_step;
    return request;
  }

  [[nodiscard]] uint64_t seed(const search::Trial& trial) const { return trial_settings(sweep, trial.params).seed; }

  [[nodiscard]] fused::Task task(const search::Trial& trial, bool measures_in_step = false) const {
    fused::Task task;
    fused::with_generator(c10::kCPU, seed(trial), [&] { task = code.build(request(trial, measures_in_step)); });
    fused::move_shared(task.shared, c10::kCPU);
    return task;
  }

  // What the user's optimizer does, if there is one. Its epochs have one length for any data.
  [[nodiscard]] std::string optimizer(const search::Trial& trial) const {
    constexpr int64_t kStepsPerEpoch = 32;
    std::string text;
    if (!code.describe_optimizer) return text;
    const OptimizerRequest wanted =
        optimizer_request(request(trial, false), trial_settings(sweep, trial.params), kStepsPerEpoch);
    fused::with_generator(c10::kCPU, seed(trial), [&] { text = code.describe_optimizer(wanted); });
    return text;
  }

  [[nodiscard]] std::string source() const { return code.source_digest ? code.source_digest() : ""; }
};

}  // namespace hfta::tuner
