#include "tuner/report/timeline.h"

#include <algorithm>

namespace hfta::tuner {

std::vector<std::optional<Period>> trial_periods(size_t trials, std::span<const storage::Array> arrays) {
  std::vector<std::optional<Period>> periods(trials);
  for (const storage::Array& array : arrays) {
    if (!array.started) continue;
    const Period own{.started = *array.started, .ended = *array.ended};
    for (const storage::Member& member : array.members) {
      if (member.trial >= std::ssize(periods)) continue;  // A running sweep added it between the two reads.
      const Period known = periods[member.trial].value_or(own);
      periods[member.trial] = {std::min(known.started, own.started), std::max(known.ended, own.ended)};
    }
  }
  return periods;
}

}  // namespace hfta::tuner
