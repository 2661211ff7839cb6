#pragma once

#include <map>
#include <span>
#include <string>

#include "tuner/report/overview.h"
#include "tuner/report/query.h"

// Results for programs, as docs/results.md describes them. Numbers read back exactly. JSON has no NaN or infinity, so
// those are the strings "NaN", "Infinity" and "-Infinity", and null is what was never measured.
namespace hfta::tuner {

// An array, with one trial on each line.
[[nodiscard]] std::string leaderboard_json(const Leaderboard& leaderboard, const Selection& selection);

// One such trial, with its runs and their metrics by epoch.
[[nodiscard]] std::string trial_json(const Leaderboard& leaderboard, const Standing& standing);

[[nodiscard]] std::string sweeps_json(std::span<const SweepOverview> sweeps);

[[nodiscard]] std::string arrays_json(std::span<const storage::Array> arrays);

// The metadata of a run's exported weights: "model", "preprocessing" and "trial", each of them JSON.
[[nodiscard]] std::map<std::string, std::string> export_metadata(const Leaderboard& leaderboard,
                                                                 const Standing& standing, int64_t run);

}  // namespace hfta::tuner
