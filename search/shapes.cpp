#include "search/distribution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace hfta::search {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The regularised incomplete beta function: the continued fraction of DLMF 8.17.22, by Lentz's method.
double beta_cdf(double a, double b, double x) {
  const bool mirrored = x > (a + 1) / (a + b + 2);  // The fraction converges quickly only below this.
  if (mirrored) {
    std::swap(a, b);
    x = 1 - x;
  }
  const auto off_zero = [](double v) { return std::abs(v) < 1e-300 ? 1e-300 : v; };
  double fraction = 1;
  double c = 1;
  double d = 0;
  for (int i = 1; i < 10'000; ++i) {
    const double m = std::floor(i / 2.0);
    const double term = i % 2 == 0 ? m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
                                   : -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
    d = 1 / off_zero(1 + term * d);
    c = off_zero(1 + term / c);
    fraction *= c * d;
    if (std::abs(c * d - 1) < 1e-15) break;
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  const double result = std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) / (a * fraction);
  return mirrored ? 1 - result : result;
}

// Bisects the bit patterns, which are ordered as positive doubles are, so a draw near 0 keeps all its digits.
double beta_inverse_cdf(double a, double b, double u) {
  uint64_t low = 1;
  auto high = std::bit_cast<uint64_t>(1.0);
  while (high - low > 1) {
    const uint64_t middle = low + (high - low) / 2;
    (beta_cdf(a, b, std::bit_cast<double>(middle)) <= u ? low : high) = middle;
  }
  return std::bit_cast<double>(low);
}

double normal_inverse_cdf(double u) {
  if (u > 0.5) return -normal_inverse_cdf(1 - u);
  // Newton's method on log(cdf), which is concave, so it converges from a start below the root.
  double z = -std::sqrt(-2 * std::log(u));
  for (int i = 0; i < 50; ++i) {
    const double p = normal_cdf(z);
    const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const double step = std::log(p / u) * p / density;
    z -= step;
    if (std::abs(step) < 1e-9) break;
  }
  return z;
}

}  // namespace

double normal_cdf(double z) { return 0.5 * std::erfc(-z / std::numbers::sqrt2); }

Span support(const Range& range) {
  switch (range.shape) {
    case Range::Shape::kNormal:
      return {-kInfinity, kInfinity};
    case Range::Shape::kLogNormal:
      return {0, kInfinity};
    case Range::Shape::kBeta:
      return {0, 1};
    default:
      return {range.a, range.b};
  }
}

double cdf(const Range& range, double x) {
  const Span ends = support(range);
  if (x <= ends.low) return 0;
  if (x >= ends.high) return 1;
  switch (range.shape) {
    case Range::Shape::kUniform:
      return (x / 2 - range.a / 2) / (range.b / 2 - range.a / 2);  // Halves, so that no difference overflows.
    case Range::Shape::kLogUniform:
      return (std::log(x) - std::log(range.a)) / (std::log(range.b) - std::log(range.a));
    case Range::Shape::kNormal:
      return normal_cdf((x - range.a) / range.b);
    case Range::Shape::kLogNormal:
      return normal_cdf((std::log(x) - range.a) / range.b);
    default:
      return beta_cdf(range.a, range.b, x);
  }
}

double inverse_cdf(const Range& range, double u) {
  switch (range.shape) {
    case Range::Shape::kUniform:
      return std::lerp(range.a, range.b, u);
    case Range::Shape::kLogUniform:
      return std::clamp(std::exp(std::lerp(std::log(range.a), std::log(range.b), u)), range.a, range.b);
    case Range::Shape::kNormal:
      return range.a + range.b * normal_inverse_cdf(u);
    case Range::Shape::kLogNormal:
      return std::exp(range.a + range.b * normal_inverse_cdf(u));
    default:
      return beta_inverse_cdf(range.a, range.b, u);
  }
}

}  // namespace hfta::search
