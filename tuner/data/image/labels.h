#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/data/image/find_arrays.h"

namespace hfta::tuner {

// The labels of arrays, as a model's targets.
struct Labels {
  TaskKind task = TaskKind::kClassification;
  // Indices of classes as int64 [rows] or [rows, points], or amounts as float64 [rows, 1]. For generation, zeros.
  std::map<Origin, at::Tensor> parts;
  std::vector<std::string> classes;  // In numeric order, or that of their folders.
};

// Whether sorted, distinct whole numbers are taken for classes when `task` is not set: they are few, or they count from
// 0 or 1 with hardly a gap. Others, such as prices or years, may be regression targets.
[[nodiscard]] bool look_like_classes(const std::vector<double>& values);

// `points` is the size of a cloud, or 0. Throws InputError for labels that do not match their inputs or suit the task.
[[nodiscard]] Labels read_labels(const FoundArrays& arrays, int64_t points, const DataSettings& settings);

}  // namespace hfta::tuner
