#include "tuner/coordinate/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "tuner/base/console.h"
#include "tuner/base/numbers.h"

namespace hfta::tuner {
namespace {

constexpr double kReviewSeconds = 0.5;  // A review reads every trial.
constexpr double kSecondsForRates = 1;  // Any sooner, they would be noise.

int64_t epochs_trained(const std::vector<storage::Run>& runs) {
  int64_t epochs = 0;
  for (const storage::Run& run : runs) epochs += run.epochs();
  return epochs;
}

std::string rate_text(double per_second) {
  const auto text = [](double rate, const char* unit) {
    return fmt::format("{:.{}f}/{}", rate, rate < 10 ? 1 : 0, unit);
  };
  if (per_second >= 1) return text(per_second, "s");
  return per_second * 60 >= 1 ? text(per_second * 60, "min") : text(per_second * 3600, "h");
}

}  // namespace

Progress::Progress(const Sweep& sweep, const Ledger& ledger)
    : sweep_(sweep), ledger_(ledger), plan_(search::plan(sweep.search)) {
  if (sweep.own_model && sweep.own_model->has_search) {  // The sweep lists only what all its trials have in common.
    plan_.trials = sweep.search.run_cap;
    plan_.epochs = plan_.epochs.value() * plan_.trials.value();
  }
  for (const auto& runs : ledger.results().runs) earlier_epochs_ += epochs_trained(runs);
}

void Progress::show(int64_t epochs, double seconds) {
  if (!first_ || seconds - reviewed_at_ >= kReviewSeconds) review_trials(seconds);
  const Moment now{.seconds = seconds, .ended = ledger_.ended(), .share = share_done(epochs)};
  if (!first_) first_ = now;

  std::string text = plan_.trials
                         ? fmt::format("{}%: {}/{} trials", static_cast<int>(100 * now.share), now.ended, *plan_.trials)
                         : counted(now.ended, "trial");
  // Trials end an array at a time, so those under way count by their share where that is known.
  const double trials = plan_.trials ? (now.share - first_->share) * static_cast<double>(*plan_.trials)
                                     : static_cast<double>(now.ended - first_->ended);
  if (const double elapsed = seconds - first_->seconds; elapsed >= kSecondsForRates && trials > 0) {
    text += " at " + rate_text(trials / elapsed);
  }
  const std::optional<double> left = seconds_left(now);
  text += left ? fmt::format(", {} left", duration_text(*left))
               : fmt::format(", {} in {}", counted(epochs, "epoch"), duration_text(seconds));
  show_status(text + best_);
}

void Progress::review_trials(double seconds) {
  const storage::Results& results = ledger_.results();
  reviewed_at_ = seconds;
  spared_epochs_ = 0;
  for (const search::Trial& trial : results.trials) {
    // Hyperband's plan already allows for the trials that it stops.
    if (search::is_live(trial.state) || sweep_.search.method == search::Method::kHyperband) continue;
    spared_epochs_ += trial.max_epochs * sweep_.runs_per_trial() - epochs_trained(results.runs[trial.number]);
  }
  const search::Trial* best = ledger_.leader();
  if (best == nullptr || best->state != search::State::kComplete || !search::has_result(*best)) {
    best = leading_trial(results);
  }
  if (best == nullptr) return best_.clear();
  best_ = fmt::format(", best {} {:.4g} (trial {})", sweep_.metric.name, best->scores.back().value, best->number);
}

// The planned epochs may be an estimate, so only the last trial makes it 1.
double Progress::share_done(int64_t epochs) const {
  if (plan_.epochs.value_or(0) == 0) return 0;
  if (ledger_.ended() >= *plan_.trials) return 1;
  const double planned = static_cast<double>(*plan_.epochs) * static_cast<double>(sweep_.runs_per_trial());
  return std::min(0.9999, static_cast<double>(earlier_epochs_ + epochs + spared_epochs_) / planned);
}

std::optional<double> Progress::seconds_left(const Moment& now) const {
  std::optional<double> left;
  if (const double elapsed = now.seconds - first_->seconds; elapsed >= kSecondsForRates && now.share > first_->share) {
    left = elapsed * (1 - now.share) / (now.share - first_->share);
  }
  if (!sweep_.time_limit) return left;
  const double allowed = std::max(0.0, *sweep_.time_limit - now.seconds);
  return std::min(allowed, left.value_or(allowed));
}

const search::Trial* leading_trial(const storage::Results& results) {
  const auto place = [&](const search::Trial& trial) {
    const search::Score& score = trial.scores.back();
    return std::tuple(-std::ssize(trial.scores), search::cost(score.value, results.sweep.objective.goal), score.loss);
  };
  const search::Trial* best = nullptr;
  for (const search::Trial& trial : results.trials) {
    const bool is_scored = !trial.scores.empty() && search::is_finite(trial.scores.back());
    if (!is_scored || trial.state == search::State::kFail) continue;
    if (best == nullptr || place(trial) < place(*best)) best = &trial;
  }
  return best;
}

}  // namespace hfta::tuner
