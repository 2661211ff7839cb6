#include "search/parzen.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace hfta::search {
namespace {

// By the Box-Muller transform.
double standard_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

}  // namespace

Parzen::Parzen(size_t parameters, double prior_weight)
    : kernels_{{prior_weight, std::log(prior_weight), std::vector<Factor>(parameters)}}, total_weight_(prior_weight) {}

void Parzen::add(const Point& centre, const std::vector<Spread>& spreads, double weight) {
  Kernel kernel{weight, std::log(weight), std::vector<Factor>(centre.size())};
  for (size_t i = 0; i < centre.size(); ++i) {
    if (!centre[i]) continue;
    Factor& factor = kernel.factors[i];
    const double share = centre[i]->high - centre[i]->low;
    factor.centre = centre[i]->middle();
    if (spreads[i].ordered) {
      factor.kind = Factor::Kind::kNormal;
      factor.width = std::max(spreads[i].width, 0.4 * share);  // A discrete value must still reach its neighbours.
      const double inside = normal_cdf((1 - factor.centre) / factor.width) - normal_cdf(-factor.centre / factor.width);
      factor.log_peak = -std::log(inside * factor.width * std::sqrt(2 * std::numbers::pi));
    } else {
      factor.kind = Factor::Kind::kCategory;
      factor.width = spreads[i].width;
      factor.log_peak = std::log((1 - factor.width) / std::max(share, 1e-12) + factor.width);
      factor.log_other = std::log(factor.width);
    }
  }
  kernels_.push_back(std::move(kernel));
  total_weight_ += weight;
}

std::vector<double> Parzen::draw(Random& random) const {
  auto kernel = kernels_.begin();
  for (double left = random.uniform() * total_weight_; kernel + 1 != kernels_.end(); ++kernel) {
    left -= kernel->weight;
    if (left < 0) break;
  }
  std::vector<double> quantiles;
  quantiles.reserve(kernel->factors.size());
  for (const Factor& factor : kernel->factors) {
    double u = random.uniform();
    if (factor.kind == Factor::Kind::kCategory && random.uniform() >= factor.width) u = factor.centre;
    if (factor.kind == Factor::Kind::kNormal) {
      do {
        u = factor.centre + factor.width * standard_normal(random);
      } while (u <= 0 || u >= 1);
    }
    quantiles.push_back(u);
  }
  return quantiles;
}

double Parzen::log_density(const Point& point) const {
  // The sum is kept relative to its largest term, because a product over many parameters can underflow.
  double largest = -std::numeric_limits<double>::infinity();
  double sum = 0;
  for (const Kernel& kernel : kernels_) {
    double term = kernel.log_weight;
    for (size_t i = 0; i < point.size(); ++i) {
      const Factor& factor = kernel.factors[i];
      if (!point[i] || factor.kind == Factor::Kind::kPrior) continue;
      const double distance = point[i]->middle() - factor.centre;
      if (factor.kind == Factor::Kind::kNormal) {
        term += factor.log_peak - distance * distance / (2 * factor.width * factor.width);
      } else {
        term += distance == 0 ? factor.log_peak : factor.log_other;
      }
    }
    sum = term > largest ? sum * std::exp(largest - term) + 1 : sum + std::exp(term - largest);
    largest = std::max(largest, term);
  }
  return largest + std::log(sum);
}

}  // namespace hfta::search
