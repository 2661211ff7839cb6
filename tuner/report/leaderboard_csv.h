#pragma once

#include <string>

#include "tuner/report/query.h"

namespace hfta::tuner {

// Quoted as RFC 4180 says. Numbers read back exactly. A text that a spreadsheet would take for a formula gets an
// apostrophe in front; one that is only signs or a signed number, such as the classes "+" and "-1", does not.
[[nodiscard]] std::string csv_cell(const search::Value& value);

// A header of the fields' names, and a line per trial.
[[nodiscard]] std::string leaderboard_csv(const Leaderboard& leaderboard, const Selection& selection);

}  // namespace hfta::tuner
