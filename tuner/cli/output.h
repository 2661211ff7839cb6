#pragma once

#include "tuner/study/study.h"

// What the commands that read a sweep file print.
namespace hfta::tuner {

// Tells how a `run` or `resume` ended, what it found and what to do next. Returns the exit status.
[[nodiscard]] int conclude(const Outcome& outcome, const StudyOptions& options);

// For `plan` and `sample`.
void print_plan(const Sweep& sweep, const StudyPlan& plan, bool json);
void print_sample(const Sweep& sweep, int64_t count);

}  // namespace hfta::tuner
