#include "search/scheduler.h"

#include <algorithm>
#include <set>

#include "search/bands.h"
#include "search/hyperband.h"
#include "search/plan.h"
#include "search/proposer.h"

namespace hfta::search {
namespace {

// A round goes in waves. All live trials train to the next boundary, which is a rung or a band. Only when the last has
// arrived are they judged, on the scores at that boundary alone. So the order of arrival cannot matter, and a trial
// that is judged a second time after a crash gets the same verdict.
class RoundScheduler final : public Scheduler {
 public:
  explicit RoundScheduler(Settings settings) : settings_(std::move(settings)), proposer_(settings_) {
    if (settings_.method == Method::kHyperband) {
      hyperband_.emplace(settings_.hyperband);
      boundaries_.insert(hyperband_->rung_epochs().begin(), hyperband_->rung_epochs().end());
    }
    if (settings_.early_terminate) {
      bands_.emplace(*settings_.early_terminate, settings_.goal);
      boundaries_.insert(bands_->epochs().begin(), bands_->epochs().end());
    }
  }

  Decision decide(std::span<const Trial> trials) override {
    const std::vector<int64_t> live = read(trials);
    Decision decision;
    if (!live.empty()) {
      int64_t epochs = Grid::kVast;
      for (const int64_t number : live) epochs = std::min(epochs, std::ssize(trials[number].scores));
      decision.prune = losers(trials, live, epochs);
      for (const int64_t number : live) {
        if (!std::ranges::binary_search(decision.prune, number)) assign(trials[number], epochs, decision);
      }
    } else if (const int64_t count = next_round_size(std::ssize(trials)); count > 0 && !target_reached_) {
      decision.add = proposer_.propose(trials, count);
      for (const Trial& trial : decision.add) assign(trial, 0, decision);
    }
    return decision;
  }

 private:
  // Takes in what is new, and returns the numbers of the live trials.
  std::vector<int64_t> read(std::span<const Trial> trials) {
    const auto open = trials.subspan(settled_);
    target_reached_ = target_reached_ || reached_target(settings_, open);
    std::vector<int64_t> live;
    for (const Trial& trial : open) {
      if (bands_) bands_->record(trial);
      if (is_live(trial.state)) live.push_back(trial.number);
    }
    settled_ = live.empty() ? trials.size() : live.front();
    return live;
  }

  // The live trials that stop after `epochs`, which is the least that any of them has finished. In rising order.
  [[nodiscard]] std::vector<int64_t> losers(std::span<const Trial> trials, std::vector<int64_t> judged,
                                            int64_t epochs) const {
    std::erase_if(judged, [&](int64_t number) {
      return std::ssize(trials[number].scores) != epochs || epochs >= trials[number].max_epochs;
    });
    std::vector<int64_t> unpromoted;
    if (hyperband_) unpromoted = hyperband_->losers(trials, judged, epochs, settings_.goal);
    std::erase_if(judged, [&](int64_t number) {
      return !std::ranges::binary_search(unpromoted, number) && !(bands_ && bands_->stops(trials[number]));
    });
    return judged;
  }

  // Sends a trial to the boundary after `epochs`, unless it is there already.
  void assign(const Trial& trial, int64_t epochs, Decision& decision) const {
    const auto next = boundaries_.upper_bound(epochs);
    const int64_t boundary = next == boundaries_.end() ? Grid::kVast : *next;
    if (std::ssize(trial.scores) < boundary)
      decision.train.push_back({trial.number, std::min(boundary, trial.max_epochs)});
  }

  // Rounds end at multiples of their size, so that raising a run_cap that cut one short only fills it up.
  [[nodiscard]] int64_t next_round_size(int64_t trials) const {
    int64_t size = settings_.round_size;
    if (hyperband_) {
      const int64_t set = hyperband_->trials_per_set();
      size = std::max<int64_t>(size / set, 1) * set;
    }
    return std::min(size - trials % size, trial_budget(settings_).value_or(Grid::kVast) - trials);
  }

  Settings settings_;
  Proposer proposer_;
  std::optional<Hyperband> hyperband_;
  std::optional<Bands> bands_;
  std::set<int64_t> boundaries_;
  size_t settled_ = 0;  // No trial before this is live, and all have been read.
  bool target_reached_ = false;
};

}  // namespace

std::unique_ptr<Scheduler> make_scheduler(Settings settings) {
  return std::make_unique<RoundScheduler>(std::move(settings));
}

bool reached_target(const Settings& settings, std::span<const Trial> trials) {
  return settings.target && std::ranges::any_of(trials, [&](const Trial& trial) {
           return has_result(trial) &&
                  cost(trial.scores.back().value, settings.goal) <= cost(*settings.target, settings.goal);
         });
}

}  // namespace hfta::search
