#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/data/arrays/collection.h"

namespace hfta::tuner {

// What a model learns from the labels of arrays.
struct Labels {
  TaskKind task = TaskKind::kClassification;
  // Indices of classes as int64 [rows] or [rows, points], or amounts as float64 [rows, 1]. For generation, zeros.
  std::map<Origin, at::Tensor> parts;
  std::vector<std::string> classes;  // In numeric order, or that of their folders.
};

// `points` is the size of a cloud, or 0. Throws InputError for labels that do not match their inputs or suit the task.
[[nodiscard]] Labels read_labels(const FoundArrays& arrays, int64_t points, const DataSettings& settings);

}  // namespace hfta::tuner
