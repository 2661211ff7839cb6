#include "tuner/coordinate/planner.h"

#include <algorithm>
#include <map>

#include "fused/core/divide_up.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kStateBytesPerWeight = 3 * sizeof(float);  // The weight and two moments.

}  // namespace

std::vector<PlannedArray> plan_arrays(Problem& problem, std::span<const Candidate> candidates,
                                      const fused::WidthController& widths) {
  std::map<std::pair<Feed, int64_t>, std::vector<Candidate>> groups;
  for (const Candidate& candidate : candidates) {
    groups[{problem.feed(*candidate.params, candidate.member.run), candidate.steps}].push_back(candidate);
  }

  const int64_t per_core = fused::divide_up(std::ssize(candidates), problem.threads());
  std::multimap<double, PlannedArray, std::greater<>> by_work;
  for (auto& [key, group] : groups) {
    const auto& [feed, steps] = key;
    std::ranges::stable_sort(group, std::greater(), [](const Candidate& run) { return run.member.epochs; });
    std::vector<fused::Recipe> recipes;
    recipes.reserve(group.size());
    for (const Candidate& run : group) recipes.push_back(problem.recipe(*run.params, run.member.run));

    const auto steps_per_epoch = static_cast<double>(problem.batches(feed)->steps_per_epoch());
    const std::shared_ptr<fused::Fuser> fuser = problem.fuser(feed, problem.fold(feed).validation);
    for (fused::ArrayPlan& plan : fuser->plan(recipes, problem.adapts_widths() ? &widths : nullptr, per_core)) {
      PlannedArray array{.plan = std::move(plan)};
      for (const size_t index : array.plan.members) array.members.push_back(group[index].member);
      if (problem.training_device().is_cpu()) {
        array.plan.bytes += kStateBytesPerWeight * array.plan.weights_per_trial * std::ssize(array.members);
      }
      const double rows = (steps_per_epoch * array.members.front().epochs - steps) * feed.batch_size;
      const double work = rows * array.plan.weights_per_trial * std::ssize(array.members);
      by_work.emplace(work, std::move(array));
    }
  }

  std::vector<PlannedArray> arrays;
  arrays.reserve(by_work.size());
  for (auto& [work, array] : by_work) arrays.push_back(std::move(array));
  return arrays;
}

}  // namespace hfta::tuner
