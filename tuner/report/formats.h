#pragma once

#include <map>
#include <span>
#include <string>

#include "tuner/report/leaderboard.h"
#include "tuner/report/overview.h"
#include "tuner/report/query.h"

// Results for programs, as docs/results.md describes them. Numbers read back exactly. JSON has no NaN or infinity, so
// those are the strings "NaN", "Infinity" and "-Infinity", and null is what was never measured.
namespace hfta::tuner {

// Quoted as RFC 4180 says. A text that a spreadsheet would take for a formula gets an
// apostrophe in front; one that is only signs or a signed number, such as the classes "+" and "-1", does not.
[[nodiscard]] std::string csv_cell(const search::Value& value);

// A header of the fields' names, and a line per trial.
[[nodiscard]] std::string leaderboard_csv(const Leaderboard& leaderboard, const Selection& selection);

// An array, with one trial on each line.
[[nodiscard]] std::string leaderboard_json(const Leaderboard& leaderboard, const Selection& selection);

// One such trial, with its runs and their metrics by epoch.
[[nodiscard]] std::string trial_json(const Leaderboard& leaderboard, const Standing& standing);

[[nodiscard]] std::string sweeps_json(std::span<const SweepOverview> sweeps);

[[nodiscard]] std::string arrays_json(std::span<const storage::Array> arrays);

// The metadata of a run's exported weights: "model", "preprocessing" and "trial", each of them JSON.
[[nodiscard]] std::map<std::string, std::string> export_metadata(const Leaderboard& leaderboard,
                                                                 const Standing& standing, int64_t run);

// The sweep as a file of Optuna's JournalStorage, with one study. Its trials keep their numbers, and its best trial is
// the winner if that is complete. docs/results.md says what becomes of each thing. `arrays` give the times.
[[nodiscard]] std::string optuna_journal(const Leaderboard& leaderboard, std::span<const storage::Array> arrays);

}  // namespace hfta::tuner
