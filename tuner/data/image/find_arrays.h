#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/data/core/split.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// What the name of a file or an array says by convention, as in "x_train" or "t10k-labels-idx1-ubyte.gz".
struct ArrayName {
  enum class Holds { kUnknown, kInputs, kLabels };

  explicit ArrayName(std::string name);

  std::string text;
  Holds holds = Holds::kUnknown;
  std::optional<Origin> origin;      // kMain for training rows.
  std::vector<std::string> subject;  // Its other words, which inputs and their labels share.
  std::vector<std::string> words;    // All but those that give `origin`.
};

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

// Decodes the folders of images that the settings name, on several threads, into one array for each part:
// [rows, height, width, channels]. Throws InputError, naming the files, if some cannot be read, if they differ in size
// and the settings do not resize them, or if they would not fit in memory.
[[nodiscard]] FoundArrays read_image_folders(const DataSettings& settings);

}  // namespace hfta::tuner
