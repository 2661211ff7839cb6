#include "tuner/data/image/notices.h"

#include <fmt/format.h>

#include <filesystem>

#include "tuner/base/suggest.h"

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

}  // namespace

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

}  // namespace hfta::tuner
