#pragma once

#include <vector>

#include "tuner/base/safetensors.h"
#include "tuner/sweep/sweep.h"

// Trained models whose predictions are averaged, and the one file that holds them. docs/results.md gives its layout.
namespace hfta::tuner {

struct TrainedModel {
  search::Params params;
  double weight = 1;  // Its share of the average.
  TensorFile file;    // Its weights, with "model", "preprocessing" and "trial" as the metadata.
};

struct ModelSet {
  Sweep sweep;
  std::vector<TrainedModel> models;  // At least one.

  [[nodiscard]] const std::string& preprocessing() const { return models.front().file.metadata.at("preprocessing"); }
};

// It names no folder of the user's.
[[nodiscard]] TensorFile to_file(const ModelSet& set);

// Throws InputError for a file that is missing or damaged, or that is no export.
[[nodiscard]] ModelSet read_model_file(const std::filesystem::path& path);

}  // namespace hfta::tuner
