#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tuner/data/core/split.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// The images below one folder, in an order that depends only on their names.
struct ImagePart {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> files;  // At least one.
  std::vector<int64_t> labels;               // Indices of classes. Empty for generation.
};

struct ImageFiles {
  std::map<Origin, ImagePart> parts;  // Has kMain.
  std::vector<std::string> classes;   // The names of their folders, sorted. Empty for generation.
  std::vector<std::string> notices;   // Of what is left out.
};

// Finds the parts, classes and images of the folders that the settings name: see docs/images-and-text.md. Decodes
// nothing. Throws InputError for a folder that cannot be listed, or lacks images or classes.
[[nodiscard]] ImageFiles find_image_files(const DataSettings& settings);

}  // namespace hfta::tuner
