#pragma once

#include <string>

#include "fused/fuser.h"

namespace hfta::tuner {

// "lanes", "aten", "cuda" or "unfused", and back. Any other text throws std::out_of_range.
[[nodiscard]] std::string to_text(fused::Backend backend);
[[nodiscard]] fused::Backend backend_from_text(const std::string& text);

}  // namespace hfta::tuner
