#include "tuner/coordinate/planner.h"

#include <algorithm>
#include <map>

#include "common/spelling.h"
#include "fused/core/divide_up.h"
#include "fused/registry.h"
#include "tuner/train/job.h"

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

std::vector<storage::Array> successors(const storage::Array& array, const storage::Results& results,
                                       bool was_out_of_memory, const std::string& kernels) {
  const std::string& backend = array.backend;
  std::vector<storage::Array> arrays;
  const auto add = [&](const std::string& kind, std::span<const storage::Member> members) {
    if (members.empty()) return;
    const int64_t share = array.planned_bytes / std::ssize(array.members) * std::ssize(members);
    arrays.push_back({.backend = kind,
                      .members = {members.begin(), members.end()},
                      .device = array.device,
                      .planned_bytes = fused::largest_pack(kind) > 0 ? array.planned_bytes : share});
  };

  if (array.members.size() > 1) {
    std::vector<storage::Member> left = array.members;
    std::erase_if(left, [&](const auto& m) { return !has_work(results.runs[m.trial][m.run], m.epochs); });
    add(backend, std::span(left).first(left.size() / 2));
    add(backend, std::span(left).subspan(left.size() / 2));
  } else if (const auto lighter = fused::lighter_backend(backend, kernels); lighter && was_out_of_memory) {
    add(*lighter, array.members);
  }
  return arrays;
}

std::string advice_on_memory(const std::string& backend) {
  const std::string advice =
      ". It does not fit alone. Resume with " + spelling.flag("retry_failed") + " and more " + spell("memory");
  if (fused::largest_pack(backend) == 0) return advice + ".";
  return advice + ", or with " + spell("kernels", "auto") +
         ", since a lane pack is as large for one trial as for all its lanes.";
}

}  // namespace hfta::tuner
