#include "tuner/data/image/labels.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

std::span<const double> values_of(const at::Tensor& labels) {
  return {labels.const_data_ptr<double>(), static_cast<size_t>(labels.numel())};
}

bool is_one_hot(const at::Tensor& labels) {
  return labels.eq(0).logical_or(labels.eq(1)).all().item<bool>() && labels.sum(1).eq(1).all().item<bool>();
}

// Contiguous float64 [rows] or [rows, points].
at::Tensor plain_labels(const LabelledArray& part, int64_t points) {
  const int64_t rows = part.inputs.size(0);
  if (part.labels.dim() == 0 || part.labels.size(0) != rows) {
    throw InputError(fmt::format("{}: its shape is [{}], but {} has {} rows.\nGive the labels of those rows, one each.",
                                 part.labels_name, fmt::join(part.labels.sizes(), ", "), part.inputs_name, rows));
  }
  at::Tensor labels = part.labels;
  while (labels.dim() > 1 && labels.size(-1) == 1) labels = labels.squeeze(-1);
  if (labels.dim() <= 2) labels = labels.to(at::kDouble).contiguous();
  if (labels.dim() == 2 && labels.size(1) != points && is_one_hot(labels)) return labels.argmax(1).to(at::kDouble);
  if (labels.dim() > 1 && (labels.dim() > 2 || labels.size(1) != points)) {
    throw InputError(
        fmt::format("{}: its shape is [{}], which is not that of labels.\n"
                    "Give one number or one one-hot vector per row or, for pointnet, one number per point.",
                    part.labels_name, fmt::join(part.labels.sizes(), ", ")));
  }
  const std::span<const double> values = values_of(labels);
  const auto odd =
      std::ranges::find_if_not(values, [](double value) { return std::isfinite(static_cast<float>(value)); });
  if (odd == values.end()) return labels;
  throw InputError(fmt::format("{}: the label at index {} is {}.\nCorrect it, or remove that row.", part.labels_name,
                               (odd - values.begin()) / (labels.numel() / rows), *odd));
}

at::Tensor class_indices(const at::Tensor& labels, const std::vector<double>& classes) {
  at::Tensor indices = at::empty(labels.sizes(), at::kLong);
  std::ranges::transform(values_of(labels), indices.data_ptr<int64_t>(),
                         [&](double value) { return std::ranges::lower_bound(classes, value) - classes.begin(); });
  return indices;
}

}  // namespace

bool look_like_classes(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  return count <= 20 || (values.front() >= 0 && values.front() <= 1 && values.back() <= 1.1 * count);
}

Labels read_labels(const FoundArrays& arrays, int64_t points, const DataSettings& settings) {
  Labels labels;
  if (settings.use == DataUse::kGeneration) {
    labels.task = TaskKind::kGeneration;
    for (const auto& [origin, part] : arrays.parts) labels.parts[origin] = at::zeros({part.inputs.size(0)}, at::kLong);
    return labels;
  }

  if (arrays.images) {
    labels.classes = arrays.images->classes;
    for (const auto& [origin, part] : arrays.parts) labels.parts[origin] = part.labels;
    return labels;
  }

  std::set<double> distinct;
  for (const auto& [origin, part] : arrays.parts) {
    const at::Tensor& plain = labels.parts[origin] = plain_labels(part, points);
    if (plain.dim() != labels.parts.at(Origin::kMain).dim()) {
      throw InputError(fmt::format("{}: one part labels whole clouds, and another their points.\nLabel all alike.",
                                   part.labels_name));
    }
    for (const double value : values_of(plain)) distinct.insert(value + 0.0);  // -0 is 0.
  }
  const std::string& name = arrays.parts.at(Origin::kMain).labels_name;
  if (distinct.size() < 2) {
    throw InputError(fmt::format("{}: every label is {}.\nGive labels that vary.", name, *distinct.begin()));
  }
  const bool are_whole = std::ranges::all_of(distinct, [](double value) { return value == std::floor(value); });
  labels.task =
      settings.task.value_or(are_whole || distinct.size() == 2 ? TaskKind::kClassification : TaskKind::kRegression);
  const at::Tensor main = labels.parts.at(Origin::kMain);
  if (labels.task == TaskKind::kRegression) {
    if (settings.use == DataUse::kClouds) {
      throw InputError(fmt::format("{}: these are amounts, but pointnet learns classes.\nGive whole numbers.", name));
    }
    for (auto& [origin, part] : labels.parts) part = part.unsqueeze(1);
    return labels;
  }
  if (distinct.size() > 20 && std::ssize(distinct) * 2 > main.numel()) {
    throw InputError(
        fmt::format("{}: it has {} different values in {} labels, which is too many for classes.\n"
                    "If they are amounts, set `task: regression` under `data`.",
                    name, distinct.size(), main.numel()));
  }
  const std::vector<double> classes(distinct.begin(), distinct.end());
  if (!settings.task && settings.use != DataUse::kClouds && !look_like_classes(classes)) {
    throw InputError(
        fmt::format("{}: its {} different whole numbers, from {} to {}, may be amounts or classes.\n"
                    "Set `task: regression` or `task: classification` under `data`.",
                    name, classes.size(), classes.front(), classes.back()));
  }
  for (const double value : classes) labels.classes.push_back(fmt::format("{}", value));
  for (auto& [origin, part] : labels.parts) part = class_indices(part, classes);
  return labels;
}

}  // namespace hfta::tuner
