#pragma once

#include <span>
#include <string>

#include "tuner/report/leaderboard.h"

namespace hfta::tuner {

// All that the report shows, as the JSON that web/data.js describes.
[[nodiscard]] std::string page_data(const Leaderboard& leaderboard, std::span<const storage::Array> arrays);

}  // namespace hfta::tuner
