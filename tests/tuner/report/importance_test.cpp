#include "tuner/report/analysis.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "search/random.h"

namespace hfta::tuner {
namespace {

// Trials with the reals a, b and c from 0 to 1, a `kind` of x, y or z, and a real `extra` where the kind is x.
// A loss of NaN is a divergence.
class Planted {
 public:
  struct Point {
    double a, b, c, extra;
    char kind;
  };

  Planted(int64_t count, const std::function<double(const Point&)>& loss_of) {
    search::Random random(count);
    for (int64_t number = 0; number < count; ++number) {
      const Point p{random.uniform(), random.uniform(), random.uniform(), random.uniform(), "xyz"[number % 3]};
      const double loss = loss_of(p);
      trials.push_back({.number = number,
                        .params = {{"a", p.a}, {"b", p.b}, {"c", p.c}, {"kind", std::string(1, p.kind)}},
                        .state = std::isnan(loss) ? search::State::kDiverged : search::State::kComplete,
                        .scores = {{loss, loss}}});
      if (p.kind == 'x') trials.back().params["extra"] = p.extra;
    }
  }

  [[nodiscard]] std::optional<Importance> importance(std::span<const size_t> brackets = {}) const {
    return estimate_importance(trials, search::Goal::kMinimize, dimensions_of({}, trials), brackets);
  }

  std::vector<search::Trial> trials;
};

enum PlantedParameter { kA, kB, kC, kExtra, kKind };

TEST(Importance, FindsAParameterWhoseBestValueIsInTheMiddleAmongFewTrialsOrMany) {
  for (const int64_t count : {40, 3000}) {
    const auto found = Planted(count, [](const auto& p) { return std::abs(p.b - 0.5) + 0.05 * p.c; }).importance();
    EXPECT_GE(found.value().shares[kB], 0.9) << count;
    EXPECT_GE(found.value().explained, 0.5) << count;
  }
}

TEST(Importance, FindsTwoThatMatterOnlyTogether) {
  const auto found = Planted(400, [](const auto& p) { return (p.a - 0.5) * (p.c - 0.5); }).importance().value();
  EXPECT_GE(found.shares[kA], 0.35);
  EXPECT_GE(found.shares[kC], 0.35);
}

TEST(Importance, AChoiceKeepsTheCreditThatItsConditionalParameterCouldTake) {
  const auto found =
      Planted(200, [](const auto& p) { return (p.kind == 'x' ? 0 : 1) + 0.1 * p.a; }).importance().value();
  EXPECT_GE(found.shares[kKind], 0.5);
  EXPECT_LE(found.shares[kExtra], 0.02);
}

TEST(Importance, DivergenceCountsAndOneHugeLossDoesNot) {
  EXPECT_GE(Planted(100, [](const auto& p) { return p.c > 0.6 ? NAN : 1; }).importance().value().shares[kC], 0.9);
  Planted planted(100, [](const auto& p) { return p.a; });
  planted.trials[7].scores = {{1e30, 1e30}};
  EXPECT_GE(planted.importance().value().shares[kA], 0.9);
}

TEST(Importance, ABracketsHeadStartIsNoParametersDoing) {
  const Planted planted(150, [](const auto& p) { return p.kind + 0.1 * p.a; });
  std::vector<size_t> brackets;
  for (const search::Trial& trial : planted.trials) brackets.push_back(trial.number % 3);  // As `kind` goes.
  EXPECT_GE(planted.importance().value().shares[kKind], 0.5);
  EXPECT_GE(planted.importance(brackets).value().shares[kA], 0.9);
}

TEST(Importance, NoiseIsNotExplainedAndTooLittleGivesNoAnswer) {
  search::Random noise(1);
  EXPECT_LT(Planted(300, [&](const auto&) { return noise.uniform(); }).importance().value().explained, 0.1);
  EXPECT_FALSE(Planted(9, [](const auto& p) { return p.a; }).importance());
  EXPECT_FALSE(Planted(50, [](const auto&) { return 1; }).importance());
  EXPECT_FALSE(Planted(50, [](const auto&) { return NAN; }).importance());
}

}  // namespace
}  // namespace hfta::tuner
