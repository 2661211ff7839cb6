#pragma once

#include "tuner/data/core/loaded_data.h"

namespace hfta::tuner {

// Reads, checks and splits text. Throws InputError for any mistake in the files or the settings.
[[nodiscard]] LoadedData load_text(const DataSettings& settings);

}  // namespace hfta::tuner
