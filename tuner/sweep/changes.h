#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// One field in which a sweep file differs from the stored sweep.
struct Change {
  enum class Kind {
    kHarmless,   // Changes no trial: time_limit, on_failure, checkpoints.
    kExtension,  // The stored trials stay valid, and others may follow: run_cap, more values, a wider range, ...
    kConflict,   // The stored trials would no longer be comparable with new ones.
  };

  Kind kind = Kind::kConflict;
  std::string field;  // "run_cap", "data.validation" or "parameters.lr".
  std::string text;   // The whole line to print, as in `run_cap: 10 -> 20`.
};

struct Changes {
  std::vector<Change> fields;  // Empty if the two mean the same.
  Sweep extended;              // What to store and go on with, if there is no conflict.

  [[nodiscard]] bool has(Change::Kind kind) const;
};

// Compares meanings, so comments, order and spelling do not count. The name and data.path are left out: the caller
// finds the sweep by its name, and compares the data by its contents. A lower checkpoints.keep removes weights, so
// only a --set lowers it. An early_terminate.strict that is left out stays as it was stored.
[[nodiscard]] Changes compare(const Sweep& stored, const Sweep& wanted);

}  // namespace hfta::tuner
