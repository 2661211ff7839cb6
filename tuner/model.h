#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "models/network.h"
#include "search/value.h"

// All of hfta-tune, for a LibTorch model of your own. docs/installing.md has an example.
namespace hfta::tuner {

// What one trial's model must fit.
struct ModelSettings {
  search::Params parameters;  // Each of Model::defaults, with the trial's value.
  std::vector<int64_t> row;   // The shape of one row of the input.
  int64_t outputs = 0;        // The number of classes, or 1.
};

struct Model {
  std::string name;
  search::Params defaults;  // Its parameters. One whose default is a whole number or a real always has that type.
  // Called for each trial, maybe more than once and from any thread, after LibTorch's generator was seeded.
  std::function<models::Network(const ModelSettings&)> build;
};

// A `main` in which every sweep trains this model, with its task's loss and metrics. Returns the exit status.
[[nodiscard]] int run_with_model(int argc, const char* const* argv, const Model& model);

}  // namespace hfta::tuner
