#pragma once

#include "search/distribution.h"

// The continuous distribution under a Range: its rounding and its cut-offs play no part here.
namespace hfta::search {

// The least and the greatest number, which may be infinite.
[[nodiscard]] Span support(const Range& range);

// The chance of a draw below x, for any x.
[[nodiscard]] double cdf(const Range& range, double x);

// The reverse, for 0 < u < 1.
[[nodiscard]] double inverse_cdf(const Range& range, double u);

[[nodiscard]] double normal_cdf(double z);

}  // namespace hfta::search
