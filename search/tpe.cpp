#include "search/tpe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hfta::search {
namespace {

// These were tuned on other functions than those of bench/compare_search.py. Run that after changing one.
constexpr int64_t kFirstResults = 10;
constexpr double kGoodShare = 0.08;
constexpr int64_t kMostGood = 25;
constexpr double kRankDecay = 1.5;  // The trial in place r, from 1, weighs r^-kRankDecay.
constexpr int kCandidates = 12;     // More make a round greedier, not better.
constexpr double kPendingWeight = 0.5;
// The prior counts as this many trials. In the rest, it keeps a place from looking good only for being unvisited.
constexpr double kGoodPrior = 1;
constexpr double kRestPrior = 8;
// The chance that a kernel leaves its own category.
constexpr double kGoodSwitch = 0.3;
constexpr double kRestSwitch = 0.1;
constexpr size_t kMostRest = 1000;  // Keeps the cost of a suggestion from growing with the sweep.

// Whether neighbouring values are alike. A list is, if it holds numbers in order.
bool is_ordered(const Distribution& distribution) {
  const auto* choice = std::get_if<Choice>(&distribution);
  if (choice == nullptr) return true;
  const auto& values = choice->values;
  return values.size() > 2 && std::ranges::all_of(values, [](const Value& v) { return to_number(v).has_value(); }) &&
         (std::ranges::is_sorted(values, std::less(), to_number) ||
          std::ranges::is_sorted(values, std::greater(), to_number));
}

// Follows the spread of the good trials in one parameter, so that one which matters is searched closely and one which
// does not stays open. It narrows as results come in.
double bandwidth(const std::vector<Point>& good, size_t parameter, double trials) {
  std::vector<double> positions;
  for (const Point& point : good) {
    if (point[parameter]) positions.push_back(point[parameter]->middle());
  }
  const auto count = static_cast<double>(positions.size());
  const double mean = std::accumulate(positions.begin(), positions.end(), 0.0) / std::max(count, 1.0);
  double squares = 0;
  for (const double x : positions) squares += (x - mean) * (x - mean);
  // Half a trial's worth of the prior's variance, 1/12, keeps a few close trials from ending the search.
  const double variance = (squares + 0.5 / 12) / (std::max(count - 1, 0.0) + 0.5);
  return std::max(7 * std::sqrt(variance / trials), 1 / trials);
}

}  // namespace

bool Tpe::has_enough(std::span<const Trial> trials) {
  return std::ssize(trials) >= kFirstResults && std::ranges::any_of(trials, has_result);
}

Tpe::Tpe(const Settings& settings, std::span<const Trial> trials)
    : settings_(&settings), good_(settings.space.size(), kGoodPrior), rest_(settings.space.size(), kRestPrior) {
  const std::vector<size_t> order = rank(trials, settings.goal);
  const auto count = static_cast<double>(order.size());
  const auto share = static_cast<int64_t>(std::ceil(kGoodShare * count)) + 1;
  const size_t good_count =
      std::min({share, kMostGood, static_cast<int64_t>(std::ranges::count_if(trials, has_result))});
  std::vector<Point> good;
  std::vector<double> weights;
  for (size_t i = 0; i < good_count; ++i) {
    good.push_back(locate(trials[order[i]].params));
    weights.push_back(std::pow(static_cast<double>(i + 1), -kRankDecay));
  }

  std::vector<Spread> good_spreads;
  for (size_t p = 0; p < settings.space.size(); ++p) {
    const bool ordered = is_ordered(settings.space[p].distribution);
    good_spreads.push_back({ordered, ordered ? bandwidth(good, p, count) : kGoodSwitch});
    rest_spreads_.push_back({ordered, ordered ? good_spreads.back().width : kRestSwitch});
  }
  const double mean_weight = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(good_count);
  for (size_t i = 0; i < good_count; ++i) good_.add(good[i], good_spreads, weights[i] / mean_weight);
  const size_t stride = (order.size() - good_count) / kMostRest + 1;
  for (size_t i = good_count; i < order.size(); i += stride)
    rest_.add(locate(trials[order[i]].params), rest_spreads_, 1);
}

Point Tpe::locate(const Params& params) const {
  Point point;
  point.reserve(settings_->space.size());
  for (const Parameter& parameter : settings_->space) {
    const auto found = params.find(parameter.name);
    const bool varies = found != params.end() && count_values(parameter.distribution) != 1;
    point.push_back(varies ? quantiles_of(parameter.distribution, found->second) : std::nullopt);
  }
  return point;
}

std::optional<Params> Tpe::suggest(int64_t number, const std::function<bool(const Params&)>& is_new) const {
  Random random(derive(derive(settings_->seed, "bayes"), number));
  std::optional<Params> best;
  double best_ratio = 0;
  // In a discrete space many draws are repeats, which do not count as candidates.
  for (int draws = 0, candidates = 0; candidates < kCandidates && draws < 20 * kCandidates; ++draws) {
    const std::vector<double> quantiles = good_.draw(random);
    Params params;
    for (size_t p = 0; p < quantiles.size(); ++p) {
      const Parameter& parameter = settings_->space[p];
      if (parameter.is_active(params)) params.emplace(parameter.name, quantile(parameter.distribution, quantiles[p]));
    }
    if (!is_new(params)) continue;
    ++candidates;
    const Point point = locate(params);
    const double ratio = good_.log_density(point) - rest_.log_density(point);
    if (!best || ratio > best_ratio) {
      best = std::move(params);
      best_ratio = ratio;
    }
  }
  return best;
}

void Tpe::add_pending(const Params& params) { rest_.add(locate(params), rest_spreads_, kPendingWeight); }

}  // namespace hfta::search
