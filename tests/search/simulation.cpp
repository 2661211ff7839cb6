#include "tests/search/simulation.h"

#include <fmt/format.h>

#include <cmath>
#include <set>
#include <stdexcept>

#include "search/random.h"

namespace hfta::search {
namespace {

std::string text_of(const Params& params) {
  std::string text;
  for (const auto& [name, value] : params) text += name + "=" + to_text(value) + " ";
  return text;
}

}  // namespace

double scattered(const Trial& trial, int64_t epoch) { return to_unit(derive(epoch, text_of(trial.params))); }

void store(const Decision& decision, std::vector<Trial>& trials) {
  for (const Trial& trial : decision.add) {
    if (trial.number != std::ssize(trials)) throw std::logic_error("a new trial is out of order");
    trials.push_back(trial);
  }
  for (const int64_t pruned : decision.prune) {
    if (!is_live(trials.at(pruned).state)) throw std::logic_error("a trial that has ended is pruned");
    trials[pruned].state = State::kPruned;
  }
  for (const auto& [assigned, epochs] : decision.train) {
    const Trial& trial = trials.at(assigned);
    if (!is_live(trial.state) || epochs <= std::ssize(trial.scores) || epochs > trial.max_epochs) {
      throw std::logic_error("an assignment cannot be carried out");
    }
  }
}

void train_epoch(Trial& trial, const Objective& objective) {
  const auto value = objective(trial, std::ssize(trial.scores) + 1);
  if (!value) {
    trial.state = State::kFail;
    return;
  }
  trial.scores.push_back({.value = *value});
  trial.state = std::ssize(trial.scores) == trial.max_epochs ? State::kComplete : State::kRunning;
  if (std::isnan(*value)) trial.state = State::kDiverged;
}

std::vector<Trial> simulate(const Settings& settings, const Objective& objective, std::vector<Trial> trials) {
  const auto scheduler = make_scheduler(settings);
  for (Decision decision; !(decision = scheduler->decide(trials)).empty();) {
    store(decision, trials);
    for (const auto& [assigned, epochs] : decision.train) {
      Trial& trial = trials[assigned];
      while (is_live(trial.state) && std::ssize(trial.scores) < epochs) train_epoch(trial, objective);
    }
  }
  return trials;
}

std::vector<std::string> summarise(const std::vector<Trial>& trials) {
  std::vector<std::string> lines;
  for (const Trial& trial : trials) {
    lines.push_back(fmt::format("{} {}{}", trial.number, text_of(trial.params), to_text(trial.state)));
    for (const Score& score : trial.scores) lines.back() += " " + to_text(score.value);
  }
  return lines;
}

size_t count_distinct(const std::vector<Trial>& trials) {
  std::set<std::string> distinct;
  for (const Trial& trial : trials) distinct.insert(text_of(trial.params));
  return distinct.size();
}

Parameter integers(std::string name, uint64_t count, std::vector<Condition> conditions) {
  return {std::move(name), Steps{.last_index = count - 1}, std::move(conditions)};
}

double number(const Trial& trial, const std::string& name) { return to_number(trial.params.at(name)).value(); }

}  // namespace hfta::search
