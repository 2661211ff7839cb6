#include "tuner/coordinate/wave_planner.h"

#include <fmt/ranges.h>

#include <stdexcept>

#include "tuner/coordinate/planner.h"
#include "tuner/train/job.h"

namespace hfta::tuner {
namespace {

// A larger decision is planned a part at a time, which bounds the memory of a plan and the wait after Ctrl-C.
constexpr size_t kRunsPerWave = fused::kMostAutomaticWidth;

std::vector<Candidate> candidates_of(const search::Decision& decision, const storage::Results& results) {
  std::vector<Candidate> candidates;
  for (const auto& [number, epochs] : decision.train) {
    if (candidates.size() >= kRunsPerWave) break;
    for (int64_t index = 0; index < results.sweep.runs_per_trial(); ++index) {
      const storage::Run& run = results.runs[number][index];
      if (!has_work(run, epochs)) continue;
      candidates.push_back({{number, index, epochs}, &results.trials[number].params, run.steps});
    }
  }
  if (candidates.empty() && !decision.train.empty()) throw std::logic_error("search asked for work that is done");
  return candidates;
}

}  // namespace

std::unique_ptr<search::Scheduler> scheduler_for(const Problem& problem) {
  search::Settings settings = problem.sweep().search;
  const bool ignores_results =
      (settings.method == search::Method::kGrid || settings.method == search::Method::kRandom) &&
      !settings.early_terminate && !settings.target;
  const bool takes_many = problem.adapts_widths() || problem.machine().workers.count() > 0;
  if (takes_many && ignores_results && settings.round_size == search::Settings().round_size) {
    settings.round_size = kRunsPerWave;
  }
  return search::make_scheduler(std::move(settings));
}

WavePlanner::WavePlanner(Problem& problem)
    : problem_(problem),
      device_(c10::DeviceTypeName(problem.training_device().type(), /*lower_case=*/true)),
      widths_(problem.machine().for_one_array) {}

WavePlanner::Wave WavePlanner::plan(const search::Decision& decision, const storage::Results& results) {
  const std::vector<Candidate> candidates = candidates_of(decision, results);
  problem_.make_room_for_captures(candidates.size());
  kinds_.clear();
  Wave wave;
  int64_t others = problem_.threads() - 1;  // GPUs that would wait for a probe.
  for (auto& [members, plan] : plan_arrays(problem_, candidates, widths_)) {
    if (plan.follows_probe && others-- <= 0) continue;
    if (plan.backend == fused::kUnfused) wave.notices[members.front().trial] = unfused_notice(plan.reason);
    if (!plan.off_kernels.empty()) {
      wave.notices[members.front().trial] =
          fmt::format("note: we have no kernel for {}, which run through LibTorch.", fmt::join(plan.off_kernels, ", "));
    }
    for (const storage::Member& member : members) kinds_[{member.trial, member.run}] = plan.kind;
    wave.arrays.push_back(
        {.backend = plan.backend, .members = std::move(members), .device = device_, .planned_bytes = plan.bytes});
  }
  return wave;
}

const size_t* WavePlanner::kind_of(const storage::Array& array) const {
  const auto found = kinds_.find({array.members.front().trial, array.members.front().run});
  return found == kinds_.end() ? nullptr : &found->second;
}

void WavePlanner::note_usage(const storage::Array& array, const storage::Usage& usage) {
  if (const size_t* kind = kind_of(array)) {
    widths_.record(*kind, {std::ssize(array.members), usage.throughput, usage.peak_bytes, usage.utilisation});
  }
}

void WavePlanner::note_too_wide(const storage::Array& array) {
  if (const size_t* kind = kind_of(array)) widths_.record_too_wide(*kind, std::ssize(array.members));
}

}  // namespace hfta::tuner
