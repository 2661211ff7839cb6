#include "tuner/data/dataset.h"

#include <fmt/format.h>

#include <stdexcept>

#include "tuner/base/error.h"
#include "tuner/data/image/arrays.h"
#include "tuner/data/source.h"

namespace hfta::tuner {
namespace {

Source read_source(const DataSettings& settings) {
  const FileKind kind = kind_of_file(settings.path);
  const auto refuse = [&](std::string_view needed, std::string_view found, std::string_view fix) {
    return InputError(fmt::format("{}the model {} needs {}, but {} holds {}.\n{}", settings.at(), settings.model,
                                  needed, settings.path.string(), found, fix));
  };
  if (is_text(settings.use)) {
    if (kind == FileKind::kOther || kind == FileKind::kText) return text_source(settings);
    if (kind == FileKind::kFolder) throw refuse("text", "other files", "Name one of them, or join them into one.");
    throw refuse("text",
                 kind == FileKind::kTable   ? "a table"
                 : kind == FileKind::kImage ? "an image"
                                            : "arrays",
                 "Give it a text file, or choose another model.");
  }
  if (settings.use == DataUse::kRows &&
      (kind == FileKind::kOther || kind == FileKind::kText || kind == FileKind::kTable)) {
    return table_source(settings);
  }
  if (kind == FileKind::kTable || kind == FileKind::kText) {
    throw refuse(
        settings.use == DataUse::kClouds ? "point clouds" : "images", "a table or text",
        "Give it NumPy, IDX or CIFAR files or a folder of images, or choose another model, such as mlp for a table.");
  }
  if (!settings.key_for_tables.empty()) {
    throw InputError(fmt::format("{}`{}` is for a table, but {} holds arrays or images.\nRemove it.", settings.at(),
                                 settings.key_for_tables, settings.path.string()));
  }
  return array_source(settings);
}

}  // namespace

int64_t TaskShape::inputs() const { return c10::multiply_integers(row); }

Dataset::Dataset(const DataSettings& settings) : source_(std::make_shared<const Source>(read_source(settings))) {}

const TaskShape& Dataset::shape() const { return source_->shape; }
int64_t Dataset::folds() const { return source_->folds; }
bool Dataset::has_test() const { return source_->has_test; }
int64_t Dataset::bytes(c10::Device device) const {
  return device.is_cpu() && source_->folds_share_host_memory ? 0 : source_->bytes;
}
const std::string& Dataset::description() const { return source_->description; }
const std::vector<std::string>& Dataset::notices() const { return source_->notices; }
const std::vector<std::string>& Dataset::warnings() const { return source_->warnings; }
const std::vector<ColumnDecision>& Dataset::columns() const { return source_->columns; }
const std::vector<std::string>& Dataset::classes() const { return source_->classes; }
const std::string& Dataset::fingerprint() const { return source_->fingerprint; }

Fold Dataset::fold(int64_t index, c10::Device device) const {
  if (index < 0 || index >= folds()) throw std::out_of_range(fmt::format("no fold {} among {}", index, folds()));
  return source_->fold(index, device);
}

Dataset Dataset::unsplit() const { return Dataset(std::make_shared<const Source>(source_->unsplit())); }

}  // namespace hfta::tuner
