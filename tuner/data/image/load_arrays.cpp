#include "tuner/data/image/load_arrays.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/data/core/split.h"
#include "tuner/data/core/staging.h"
#include "tuner/data/image/labels.h"
#include "tuner/data/image/transform.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

const std::map<Origin, std::string> kPartNames = {
    {Origin::kMain, "training"}, {Origin::kValidation, "validation"}, {Origin::kTest, "test"}};

std::string short_name(const std::string& name) { return std::filesystem::path(name).filename().string(); }

std::vector<std::string> classes_never_trained(const Labels& labels) {
  if (labels.classes.empty()) return {};
  const at::Tensor counts = labels.parts.at(Origin::kMain).flatten().bincount({}, std::ssize(labels.classes));
  std::vector<std::string> classes;
  for (int64_t index = 0; index < counts.numel(); ++index) {
    if (counts.const_data_ptr<int64_t>()[index] == 0) classes.push_back(labels.classes[index]);
  }
  return classes;
}

// The notices of `arrays`, then the file of each part, then anything that would make a score misleading.
std::vector<std::string> notices_of(const FoundArrays& arrays, const Labels& labels) {
  std::vector<std::string> notices = arrays.notices;
  const LabelledArray& main = arrays.parts.at(Origin::kMain);
  for (const auto& [origin, part] : arrays.parts) {
    const std::string& name = kPartNames.at(origin);
    const bool has_own_labels = part.labels.defined() && part.labels_name != part.inputs_name;
    notices.push_back(fmt::format("{} rows: {}{}.", name, short_name(part.inputs_name),
                                  has_own_labels ? ", labelled by " + short_name(part.labels_name) : ""));
    if (part.inputs.is_floating_point() != main.inputs.is_floating_point()) {
      notices.push_back(fmt::format(
          "the {} rows are of another type than the training rows. Both are scaled alike, so check their units.",
          name));
    }
    for (const auto& [earlier, other] : arrays.parts) {
      if (earlier < origin && part.inputs.dtype() == other.inputs.dtype() && part.inputs.equal(other.inputs)) {
        notices.push_back(fmt::format("the {0} rows are the {1} rows again, so the {0} score is too kind.", name,
                                      kPartNames.at(earlier)));
      }
    }
  }
  if (const std::vector<std::string> unseen = classes_never_trained(labels); !unseen.empty()) {
    notices.push_back(fmt::format("some classes have no training row: {}.", list_names(unseen)));
  }
  return notices;
}

// In a type that LibTorch can index, with each row contiguous. The usual files need no copy for that.
at::Tensor as_stored(const at::Tensor& inputs) {
  if (c10::isBarebonesUnsignedType(inputs.scalar_type())) return inputs.to(at::kFloat).contiguous();
  return inputs[0].is_contiguous() ? inputs : inputs.contiguous();
}

void check_finite(const LabelledArray& part) {
  if (!part.inputs.is_floating_point()) return;
  const int64_t rows = part.inputs.size(0);
  const int64_t rows_at_once = std::max<int64_t>(1, (int64_t{1} << 18) / (part.inputs.numel() / rows));
  for (int64_t first = 0; first < rows; first += rows_at_once) {
    const at::Tensor odd =
        part.inputs.slice(0, first, first + rows_at_once).to(at::kFloat).isfinite().logical_not().flatten(1).any(1);
    if (!odd.any().item<bool>()) continue;
    throw InputError(
        fmt::format("{}: the row at index {} holds a NaN, an infinity or a value above 3e38.\n"
                    "Correct it, or remove that row.",
                    part.inputs_name, first + odd.nonzero()[0].item<int64_t>()));
  }
}

// Each row must be contiguous.
uint64_t hash_rows(uint64_t hash, const at::Tensor& rows) {
  hash = search::derive(hash, c10::toString(rows.scalar_type()));
  for (const int64_t size : rows.sizes()) hash = search::derive(hash, size);
  const size_t row_bytes = rows.nbytes() / rows.size(0);
  for (int64_t row = 0; row < rows.size(0); ++row) {
    const char* bytes = static_cast<const char*>(rows.const_data_ptr()) + row * rows.stride(0) * rows.element_size();
    for (size_t at = 0; at < row_bytes; at += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, bytes + at, std::min(sizeof word, row_bytes - at));
      hash = search::derive(hash, word);
    }
  }
  return hash;
}

class ArrayData {
 public:
  explicit ArrayData(DataSettings settings)
      : settings_(std::move(settings)),
        arrays_(find_arrays(settings_)),
        format_(arrays_, settings_),
        labels_(read_labels(arrays_, format_.kind == InputFormat::Kind::kClouds ? format_.shape()[1] : 0, settings_)),
        split_(make_split()) {
    for (auto& [origin, part] : arrays_.parts) {
      part.inputs = as_stored(part.inputs);
      check_finite(part);
    }
    for (int64_t fold = 0; fold < split_.folds(); ++fold) {
      scalings_.push_back(
          measure_scaling(arrays_.parts.at(Origin::kMain).inputs, split_.rows(fold).train, format_, settings_.use));
    }
  }

  [[nodiscard]] LoadedData summary() const {
    LoadedData loaded{.shape = {.kind = labels_.task,
                                .row = row_shape(),
                                .outputs = std::max<int64_t>(1, std::ssize(labels_.classes)),
                                .labels_points = labels_points()},
                      .folds = split_.folds(),
                      .has_test = !split_.rows(0).test.empty(),
                      .folds_share_host_memory = true,
                      .description = describe(),
                      .notices = notices_of(arrays_, labels_)};
    uint64_t hash = arrays_.images ? arrays_.images->hash : 0;
    for (const auto& [origin, part] : arrays_.parts) {
      hash = search::derive(hash, static_cast<uint64_t>(origin));
      if (!arrays_.images) hash = hash_rows(hash, part.inputs);
      hash = hash_rows(hash, labels_.parts.at(origin));
      loaded.bytes += loaded.folds * static_cast<int64_t>(part.inputs.nbytes() + labels_.parts.at(origin).nbytes());
    }
    loaded.fingerprint = fmt::format("{:016x}", hash);
    return loaded;
  }

  [[nodiscard]] Fold fold(int64_t index, c10::Device device) const {
    const FoldRows chosen = split_.rows(index);
    const Scaling& scaling = scalings_[index];
    nlohmann::ordered_json json = {
        {"task", word_for(labels_.task, kTaskWords)},
        {"target", nlohmann::ordered_json::object()},
        {"input", {{"shape", row_shape()}, {"mean", scaling.mean}, {"factor", scaling.factor}}}};
    Fold fold;
    double target_mean = 0;
    if (labels_.task == TaskKind::kRegression) {
      const at::Tensor amounts = labels_.parts.at(Origin::kMain).index_select(0, send_to(c10::kCPU, chosen.train));
      target_mean = amounts.mean().item<double>();
      if (const auto deviation = amounts.std(/*unbiased=*/false).item<double>(); deviation > 0)
        fold.target_scale = deviation;
      json["target"] = {{"mean", target_mean}, {"scale", fold.target_scale}};
    } else if (labels_.task == TaskKind::kClassification) {
      json["target"]["classes"] = labels_.classes;
    }
    fold.preprocessing =
        json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);  // Names may be any bytes.

    std::map<Origin, Rows> whole;
    for (const auto& [origin, part] : arrays_.parts) {
      at::Tensor targets = labels_.parts.at(origin);
      if (labels_.task == TaskKind::kRegression)
        targets = targets.sub(target_mean).div(fold.target_scale).to(at::kFloat);
      whole[origin] = {.features = part.inputs.to(device),
                       .targets = targets.to(device),
                       .prepare = array_preparation(format_, scaling, settings_),
                       .scored_at_once = scored_at_once()};
    }
    const Rows& main = whole.at(Origin::kMain);
    fold.train = main.subset(chosen.train);
    fold.validation =
        whole.contains(Origin::kValidation) ? whole.at(Origin::kValidation) : main.subset(chosen.validation);
    fold.test = whole.contains(Origin::kTest) ? whole.at(Origin::kTest) : main.subset(chosen.test);
    return fold;
  }

 private:
  [[nodiscard]] bool labels_points() const {
    return labels_.task == TaskKind::kClassification && labels_.parts.at(Origin::kMain).dim() == 2;
  }

  [[nodiscard]] Split make_split() const {
    RowCounts counts;
    for (const auto& [origin, part] : arrays_.parts) counts[origin] = part.inputs.size(0);
    if (labels_.task != TaskKind::kClassification || labels_points()) return {counts, {}, settings_};
    const at::Tensor& classes = labels_.parts.at(Origin::kMain);
    return {counts, std::vector<double>(classes.data_ptr<int64_t>(), classes.data_ptr<int64_t>() + classes.numel()),
            settings_};
  }

  [[nodiscard]] std::vector<int64_t> row_shape() const {
    std::vector<int64_t> shape = format_.shape();
    if (format_.kind == InputFormat::Kind::kClouds) return {shape[1], shape[0]};
    if (settings_.resize > 0) shape[1] = shape[2] = settings_.resize;
    return shape;
  }

  // Validation should take no more memory than training at a usual batch size.
  [[nodiscard]] int64_t scored_at_once() const {
    const std::vector<int64_t> shape = row_shape();
    if (format_.kind == InputFormat::Kind::kVectors) return 0;
    if (format_.kind == InputFormat::Kind::kClouds) return std::clamp<int64_t>(16384 / shape[0], 1, 256);
    return std::clamp<int64_t>(262144 / (shape[1] * shape[2]), 8, 256);
  }

  [[nodiscard]] std::string describe() const {
    const std::vector<int64_t> shape = format_.shape();
    std::string what = fmt::format("rows of {} inputs", shape[0]);
    if (format_.kind == InputFormat::Kind::kImages) what = fmt::format("images of {}", fmt::join(shape, "x"));
    if (format_.kind == InputFormat::Kind::kClouds) what = fmt::format("clouds of {} points", shape[1]);
    const bool is_resized = settings_.resize > 0 && (shape[1] != settings_.resize || shape[2] != settings_.resize);
    if (is_resized) what += fmt::format(", resized to {0}x{0}", settings_.resize);
    std::string task = word_for(labels_.task, kTaskWords);
    if (!labels_.classes.empty()) {
      task += fmt::format("{} into {} classes", labels_points() ? " of points" : "", labels_.classes.size());
    }
    if (!settings_.task && labels_.task != TaskKind::kGeneration) task += " (inferred)";
    return fmt::format("{}: {}; {}; {}",
                       settings_.path.has_filename() ? settings_.path.filename().string() : settings_.path.string(),
                       what, task, split_.describe());
  }

  DataSettings settings_;
  FoundArrays arrays_;
  InputFormat format_;
  Labels labels_;
  Split split_;
  std::vector<Scaling> scalings_;  // By fold.
};

}  // namespace

LoadedData load_arrays(const DataSettings& settings) {
  if (settings.header) {
    throw InputError(fmt::format("{}{} holds arrays or images, which have no header.\nRemove `header`.", settings.at(),
                                 settings.path.string()));
  }
  const auto data = std::make_shared<const ArrayData>(settings);
  LoadedData loaded = data->summary();
  loaded.fold = std::bind_front(&ArrayData::fold, data);
  return loaded;
}

}  // namespace hfta::tuner
