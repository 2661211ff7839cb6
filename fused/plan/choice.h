#pragma once

#include <vector>

#include "fused/backend/backend.h"
#include "fused/plan/array_plan.h"
#include "fused/plan/width_controller.h"

namespace hfta::fused {

// Which back end runs an array, and how wide it is.

// Best first. The last can run anything, and no packs.
using Backends = std::vector<const Backend*>;

struct PlanOptions : FuserOptions {
  Backends backends;  // For `device`, which is where the arrays will train.
};

// For the next array, when `waiting` compatible trials have none yet.
[[nodiscard]] const Backend& choose_backend(const Capture& capture, int64_t waiting, const PlanOptions& options);
[[nodiscard]] int64_t choose_width(const Structure& structure, const Backend& backend, const PlanOptions& options);

// For a back end that runs no packs, if the options leave the width to us.
[[nodiscard]] PredictedWidths predict_widths(const Structure& structure, const Backend& backend,
                                             const PlanOptions& options);

// How many of the waiting trials the next pack takes. A wide pack with empty lanes may be slower than a full narrow one
// and the rest.
[[nodiscard]] int64_t trials_in_pack(const Capture& capture, const Backend& backend, int64_t waiting,
                                     const PlanOptions& options);

}  // namespace hfta::fused
