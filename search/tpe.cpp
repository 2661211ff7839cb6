#include "search/tpe.h"

#include <algorithm>
#include <cmath>

namespace hfta::search {
namespace {

constexpr int64_t kFirstResults = 10;
constexpr double kGoodShare = 0.15;
constexpr double kMostGood = 25;
constexpr size_t kMostRest = 1000;  // Keeps the cost of a suggestion from growing with the sweep.
constexpr int kCandidates = 48;

// Whether neighbouring values are alike. A list is, if it holds numbers in order.
bool is_ordered(const Distribution& distribution) {
  const auto* choice = std::get_if<Choice>(&distribution);
  if (choice == nullptr) return true;
  const auto& values = choice->values;
  return values.size() > 2 && std::ranges::all_of(values, [](const Value& v) { return to_number(v).has_value(); }) &&
         (std::ranges::is_sorted(values, std::less(), to_number) ||
          std::ranges::is_sorted(values, std::greater(), to_number));
}

}  // namespace

bool Tpe::has_enough(std::span<const Trial> trials) {
  return std::ssize(trials) >= kFirstResults && std::ranges::any_of(trials, has_result);
}

Tpe::Tpe(const Settings& settings, std::span<const Trial> trials)
    : settings_(&settings), good_(settings.space.size(), 1), rest_(settings.space.size(), 1) {
  const std::vector<size_t> order = rank(trials, settings.goal);
  const auto wanted =
      static_cast<int64_t>(std::min(std::ceil(kGoodShare * static_cast<double>(order.size())), kMostGood));
  const size_t good = std::min(wanted, std::ranges::count_if(trials, has_result));
  for (const Parameter& parameter : settings.space) {
    const bool ordered = is_ordered(parameter.distribution);
    rest_spreads_.push_back({ordered, ordered ? 0.12 : 0.3});
  }
  for (size_t i = 0; i < good; ++i) good_.add(locate(trials[order[i]].params), rest_spreads_, 1);
  const size_t stride = (order.size() - good) / kMostRest + 1;
  for (size_t i = good; i < order.size(); i += stride) rest_.add(locate(trials[order[i]].params), rest_spreads_, 1);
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
  for (int i = 0; i < kCandidates; ++i) {
    const std::vector<double> quantiles = good_.draw(random);
    Params params;
    for (size_t p = 0; p < quantiles.size(); ++p) {
      const Parameter& parameter = settings_->space[p];
      if (parameter.is_active(params)) params.emplace(parameter.name, quantile(parameter.distribution, quantiles[p]));
    }
    const Point point = locate(params);
    const double ratio = good_.log_density(point) - rest_.log_density(point);
    if ((!best || ratio > best_ratio) && is_new(params)) {
      best = std::move(params);
      best_ratio = ratio;
    }
  }
  return best;
}

void Tpe::add_pending(const Params& params) { rest_.add(locate(params), rest_spreads_, 1); }

}  // namespace hfta::search
