#pragma once

#include <span>
#include <string>

#include "tuner/report/leaderboard.h"

namespace hfta::tuner {

// False if the program was built without plotly.js. A report then has only the winner and the leaderboard.
[[nodiscard]] bool report_has_charts();

// The report: one HTML file that holds its data, its scripts and plotly.js, and loads nothing. Users' text is in it
// only as JSON.
[[nodiscard]] std::string html_report(const Leaderboard& leaderboard, std::span<const storage::Array> arrays);

}  // namespace hfta::tuner
