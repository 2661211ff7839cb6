#pragma once

#include <string>

#include "tuner/report/query.h"

namespace hfta::tuner {

// A header of the fields' names and a line per trial, quoted as RFC 4180 says. Numbers read back exactly. A text that
// a spreadsheet would take for a formula gets an apostrophe in front.
[[nodiscard]] std::string leaderboard_csv(const Leaderboard& leaderboard, const Selection& selection);

}  // namespace hfta::tuner
