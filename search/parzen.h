#pragma once

#include <optional>
#include <vector>

#include "search/distribution.h"
#include "search/random.h"

namespace hfta::search {

// A configuration as quantiles, one entry per parameter of its space, so that the prior is uniform whatever the
// distributions. An entry is empty where the parameter is inactive, constant or outside the space.
using Point = std::vector<std::optional<Span>>;

// How a kernel spreads around its centre in one parameter.
struct Spread {
  bool ordered = true;
  // If ordered, the standard deviation of a normal that is cut off at 0 and 1. Otherwise the chance of a new draw from
  // the prior, in place of the centre's own value.
  double width = 1;
};

// A weighted mixture of kernels, each a product over the parameters. Where its centre is empty, a kernel is the prior.
class Parzen {
 public:
  // Starts with the prior alone, at this weight.
  Parzen(size_t parameters, double prior_weight);

  void add(const Point& centre, const std::vector<Spread>& spreads, double weight);

  // A quantile for every parameter, strictly between 0 and 1.
  [[nodiscard]] std::vector<double> draw(Random& random) const;

  // The density over the point's entries that are not empty, up to a constant factor.
  [[nodiscard]] double log_density(const Point& point) const;

 private:
  struct Factor {
    enum class Kind { kPrior, kNormal, kCategory };

    Kind kind = Kind::kPrior;
    double centre = 0;
    double width = 1;
    double log_peak = 0;   // The log density at the centre.
    double log_other = 0;  // For a category, that of any other.
  };

  struct Kernel {
    double weight = 1;
    double log_weight = 0;
    std::vector<Factor> factors;
  };

  std::vector<Kernel> kernels_;
  double total_weight_;
};

}  // namespace hfta::search
