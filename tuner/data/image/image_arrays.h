#pragma once

#include "tuner/data/image/find_arrays.h"

namespace hfta::tuner {

// Decodes the folders of images that the settings name, on several threads, into one array for each part:
// [rows, height, width, channels]. Throws InputError, naming the files, if some cannot be read, if they differ in size
// and the settings do not resize them, or if they would not fit in memory.
[[nodiscard]] FoundArrays read_image_folders(const DataSettings& settings);

}  // namespace hfta::tuner
