#include "tuner/data/dataset.h"

#include <fmt/format.h>

#include <stdexcept>

#include "tuner/base/error.h"
#include "tuner/data/image/arrays.h"
#include "tuner/data/image/load_arrays.h"
#include "tuner/data/table/load_table.h"
#include "tuner/data/text/load_text.h"

namespace hfta::tuner {
namespace {

LoadedData load_data(const DataSettings& settings) {
  const FileKind kind = kind_of_file(settings.path);
  const auto refuse = [&](std::string_view needed, std::string_view found, std::string_view fix) {
    return InputError(fmt::format("{}the model {} needs {}, but {} holds {}.\n{}", settings.at(), settings.model,
                                  needed, settings.path.string(), found, fix));
  };
  if (is_text(settings.use)) {
    if (kind == FileKind::kOther || kind == FileKind::kText) return load_text(settings);
    if (kind == FileKind::kFolder) throw refuse("text", "other files", "Name one of them, or join them into one.");
    throw refuse("text",
                 kind == FileKind::kTable   ? "a table"
                 : kind == FileKind::kImage ? "an image"
                                            : "arrays",
                 "Give it a text file, or choose another model.");
  }
  if (settings.use == DataUse::kRows &&
      (kind == FileKind::kOther || kind == FileKind::kText || kind == FileKind::kTable)) {
    return load_table(settings);
  }
  if (kind == FileKind::kTable || kind == FileKind::kText) {
    throw refuse(
        settings.use == DataUse::kClouds ? "point clouds" : "images", "a table or text",
        "Give it NumPy, IDX or CIFAR files or a folder of images, or choose another model, such as mlp for a table.");
  }
  if (settings.is_embedded) throw refuse("a table", "arrays or images", "Choose another model, such as mlp.");
  if (!settings.key_for_tables.empty()) {
    throw InputError(fmt::format("{}`{}` is for a table, but {} holds arrays or images.\nRemove it.", settings.at(),
                                 settings.key_for_tables, settings.path.string()));
  }
  return load_arrays(settings);
}

}  // namespace

Dataset::Dataset(const DataSettings& settings) : data_(std::make_shared<const LoadedData>(load_data(settings))) {}

Fold Dataset::fold(int64_t index, c10::Device device) const {
  if (index < 0 || index >= folds()) throw std::out_of_range(fmt::format("no fold {} among {}", index, folds()));
  return data_->fold(index, device);
}

Dataset Dataset::unsplit() const {
  if (!data_->unsplit) {
    throw InputError(
        "only a table, tensors or one Dataset can be joined to train on all the rows.\nTrain the best trial's "
        "parameters in your own loop.");
  }
  return Dataset(std::make_shared<const LoadedData>(data_->unsplit()));
}

}  // namespace hfta::tuner
