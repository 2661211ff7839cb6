#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fused/plan/width_controller.h"
#include "search/scheduler.h"
#include "storage/records.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// The scheduler of the sweep's own method. Rounds of the default size would cap a GPU's arrays and leave workers idle,
// so there they are larger, if that proposes the same trials.
[[nodiscard]] std::unique_ptr<search::Scheduler> scheduler_for(const Problem& problem);

// Turns search's decisions into arrays, and learns from them where widths adapt. The problem must outlive it.
class WavePlanner {
 public:
  explicit WavePlanner(Problem& problem);

  // As storage::Array has it.
  [[nodiscard]] const std::string& device() const { return device_; }

  struct Wave {
    std::vector<storage::Array> arrays;
    std::map<int64_t, std::string> notices;  // Of arrays that will be slow, by their first trials.
  };

  // For some or all of the decision's trials, which `results` has. It leaves out those past a large number, and those
  // whose width depends on a probe: search asks for them again. Call it while no array trains.
  [[nodiscard]] Wave plan(const search::Decision& decision, const storage::Results& results);

  // For the arrays of the last wave and their successors. Others are ignored.
  void note_usage(const storage::Array& array, const storage::Usage& usage);
  void note_too_wide(const storage::Array& array);

 private:
  [[nodiscard]] const size_t* kind_of(const storage::Array& array) const;

  Problem& problem_;
  std::string device_;
  fused::WidthController widths_;
  std::map<std::pair<int64_t, int64_t>, size_t> kinds_;  // By trial and run.
};

}  // namespace hfta::tuner
