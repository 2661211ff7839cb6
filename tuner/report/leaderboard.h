#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "storage/records.h"
#include "storage/scores.h"

namespace hfta::tuner {

// One trial's place in a leaderboard.
struct Standing {
  int64_t rank = 0;  // From 1.
  const search::Trial* trial = nullptr;
  storage::Summary summary;
  bool is_winner = false;
};

// Empty for a metric that was never measured, or a parameter that the trial does not use.
using Cell = std::optional<search::Value>;

// A column of a leaderboard.
struct Field {
  std::string name;  // As in the CSV file.
  std::function<Cell(const Standing&)> cell;
  bool higher_is_better = false;

  // Without the prefix of a parameter, where that leaves no doubt.
  [[nodiscard]] std::string short_name() const;
};

// A sweep's trials in order of rank. The results must outlive it.
struct Leaderboard {
  explicit Leaderboard(const storage::Results& sweep_results);

  [[nodiscard]] const storage::Sweep& sweep() const { return results->sweep; }
  [[nodiscard]] const Standing* winner() const;  // Null if there is none.
  [[nodiscard]] std::vector<const Standing*> by_number() const;

  // Throws InputError if there is no such trial. With no number, the winner.
  [[nodiscard]] const Standing& standing(std::optional<int64_t> number) const;

  const storage::Results* results;
  std::vector<Standing> standings;
  std::vector<Field> fields;  // The CSV file's columns, in order.
};

inline constexpr std::string_view kParameterPrefix = "params_";

// The epoch, from 1, whose metrics and weights are the ones that a run is scored by. 0 if it has finished none.
[[nodiscard]] int64_t scored_epoch(const Standing& standing, size_t run);

}  // namespace hfta::tuner
