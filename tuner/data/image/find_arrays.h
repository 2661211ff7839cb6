#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/data/core/origin.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Arrays as their files have them.
struct LabelledArray {
  at::Tensor inputs;
  at::Tensor labels;                     // Undefined for generation.
  std::string inputs_name, labels_name;  // For messages.
};

struct FoundArrays {
  struct Images {
    std::vector<std::string> classes;  // The labels are indices of these.
    uint64_t hash = 0;                 // Of the files and the classes. Decoded pixels may vary by machine.
  };

  std::map<Origin, LabelledArray> parts;  // Has kMain.
  std::vector<std::string> notices;
  std::optional<Images> images;  // If the inputs were decoded from images, and so have their channels last.
};

// What the settings say of the validation or the test rows.
struct HeldOutPart {
  Origin origin;
  std::filesystem::path path, labels;  // Usable from the current folder, or empty.
  bool is_split_from_main;             // If so, no file or folder is searched for them.
};

[[nodiscard]] std::array<HeldOutPart, 2> held_out_parts(const DataSettings& settings);

// Reads the files, .npz archives or folders that the settings name, and finds labels and any validation and test rows
// by their names: see docs/images-and-text.md. Throws InputError where that leaves no choice, or more than one.
[[nodiscard]] FoundArrays find_arrays(const DataSettings& settings);

}  // namespace hfta::tuner
