#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "search/scheduler.h"

// A sweep without training, for tests: a function stands in for the model.
namespace hfta::search {

// Asks a new scheduler, as after a crash.
inline Decision decide(const Settings& settings, std::span<const Trial> trials) {
  return make_scheduler(settings)->decide(trials);
}

// A trial's value after an epoch, from 1. NaN diverges, and an empty result fails.
using Objective = std::function<std::optional<double>(const Trial& trial, int64_t epoch)>;

// Values that depend on the parameters and the epoch alone, and look random.
[[nodiscard]] double scattered(const Trial& trial, int64_t epoch);

// Stores a decision's new and pruned trials.
void store(const Decision& decision, std::vector<Trial>& trials);

// Trains a live trial for one more epoch, and marks it if that ends it.
void train_epoch(Trial& trial, const Objective& objective);

// Runs a sweep to its end, from these trials on.
[[nodiscard]] std::vector<Trial> simulate(const Settings& settings, const Objective& objective = scattered,
                                          std::vector<Trial> trials = {});

// One line per trial, with its number, parameters, state and scores, for comparing sweeps.
[[nodiscard]] std::vector<std::string> summarise(const std::vector<Trial>& trials);

[[nodiscard]] size_t count_distinct(const std::vector<Trial>& trials);

// The integers from 0 to count - 1.
[[nodiscard]] Parameter integers(std::string name, uint64_t count, std::vector<Condition> conditions = {});

[[nodiscard]] double number(const Trial& trial, const std::string& name);

}  // namespace hfta::search
