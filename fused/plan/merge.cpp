#include "fused/plan/stages.h"

#include <algorithm>
#include <list>
#include <map>

#include "fused/exec/alignment.h"
#include "fused/exec/sections.h"

namespace hfta::fused {
namespace {

// Where graphs part and meet again, values are copied. With less in common than this, that outweighs the calls saved.
constexpr double kLeastLikeness = 0.5;
constexpr size_t kMostNodesToAlign = 4000;
constexpr const char* kFasterAlone = "its trials are faster one by one";

// A whole array that has room for more trials.
struct Narrow {
  ArrayPlan* plan;
  const Structure* structure;
  StepList list;  // Of its first pass.
  int64_t most_trials;
};

// The share of two graphs' steps that have a match.
double likeness(const Narrow& one, const Narrow& other) {
  if (!can_share_an_array(*one.structure, *other.structure)) return 0;
  const std::vector<int64_t> matches = match(one.list, other.list);
  const auto matched = static_cast<double>(std::ssize(matches) - std::ranges::count(matches, kNoMatch));
  return 2 * matched / static_cast<double>(one.list.steps.size() + other.list.steps.size());
}

// The widest array that gains from merging. Beyond it, the arithmetic takes longer than the calls that merging saves.
int64_t most_trials(const ArrayPlan& plan, const Structure& structure, const PlanOptions& options,
                    const WidthController* widths) {
  const PredictedWidths predicted = predict_widths(structure, *options.backends.back(), options);
  const int64_t most = options.width > 0 ? std::min(options.width, predicted.usual) : predicted.usual;
  return widths != nullptr ? widths->advise(plan.kind, predicted, most).width : most;
}

// Narrow arrays in the order of their sections. Only neighbours share nodes, so each is followed by the one most like
// it.
class Chain {
 public:
  explicit Chain(Narrow first) { add(std::move(first)); }

  [[nodiscard]] const Narrow& last() const { return links_.back(); }

  // Every slot has all the store's places, and those that it does not use may at most double the memory.
  [[nodiscard]] bool has_room_for(const Narrow& next, int64_t memory) const {
    Totals totals = totals_;
    totals.add(next);
    return totals.trials <= totals.most_trials && totals.bytes() <= 2 * totals.bytes_apart &&
           (memory == 0 || totals.bytes() <= memory);
  }

  void add(Narrow next) { totals_.add(links_.emplace_back(std::move(next))); }

  // Moves all the members into the first plan.
  void merge() const {
    if (links_.size() == 1) return;
    ArrayPlan& merged = *links_[0].plan;
    merged.bytes = totals_.bytes();
    merged.why_apart.clear();
    for (const Narrow& link : links_) {
      merged.sections.push_back(std::ssize(link.plan->members));
      merged.weights_per_trial = std::max(merged.weights_per_trial, link.plan->weights_per_trial);
      if (link.plan == &merged) continue;
      std::ranges::copy(std::exchange(link.plan->members, {}), std::back_inserter(merged.members));
    }
  }

 private:
  struct Totals {
    int64_t trials = 0;
    int64_t most_trials = kMostAutomaticWidth;
    int64_t bytes_apart = 0;
    int64_t weight_bytes_apart = 0;
    StoreLayout layout;

    void add(const Narrow& next) {
      trials += std::ssize(next.plan->members);
      most_trials = std::min(most_trials, next.most_trials);
      bytes_apart += next.plan->bytes;
      weight_bytes_apart += std::ssize(next.plan->members) * store_bytes(next.structure->weights);
      layout.add(next.structure->weights, std::ssize(next.plan->members));
    }
    [[nodiscard]] int64_t bytes() const {
      return bytes_apart - weight_bytes_apart + trials * store_bytes(layout.weights);
    }
  };

  std::vector<Narrow> links_;
  Totals totals_;
};

// Takes arrays from `waiting` for as long as one fits.
void extend(Chain& chain, std::list<Narrow>& waiting, int64_t memory) {
  while (true) {
    auto best = waiting.end();
    double best_likeness = 0;
    for (auto next = waiting.begin(); next != waiting.end(); ++next) {
      const double alike = likeness(chain.last(), *next);
      if (alike < kLeastLikeness || alike <= best_likeness) continue;
      if (chain.has_room_for(*next, memory)) {
        best = next;
        best_likeness = alike;
      } else {
        chain.last().plan->why_apart = next->plan->why_apart =
            "with a like graph's trials it would be too large to gain";
      }
    }
    if (best == waiting.end()) return;
    chain.add(std::move(*best));
    waiting.erase(best);
  }
}

}  // namespace

void merge_narrow_arrays(std::vector<ArrayPlan>& plans, std::span<const std::shared_ptr<const Capture>> captures,
                         const PlanOptions& options, const WidthController* widths) {
  std::map<const Structure*, const ArrayPlan*> last_of;
  for (const ArrayPlan& plan : plans) {
    if (plan.reason.empty()) last_of[captures[plan.members[0]]->structure.get()] = &plan;
  }
  if (last_of.size() < 2) return;

  std::list<Narrow> waiting;
  for (ArrayPlan& plan : plans) {
    if (!plan.reason.empty()) continue;
    const Capture& capture = *captures[plan.members[0]];
    const Structure& structure = *capture.structure;
    if (const Backend& best = choose_backend(capture, kMostAutomaticWidth, options); best.largest_pack() > 0) {
      plan.why_apart =
          best.largest_pack() == 1 ? kFasterAlone : "its model runs on " + best.name() + ", where a pack has one graph";
      continue;
    }
    if (plan.backend != options.backends.back()->name()) {
      plan.why_apart = kFasterAlone;
      continue;
    }
    const int64_t most = most_trials(plan, structure, options, widths);
    if (last_of[&structure] != &plan || plan.follows_probe || std::ssize(plan.members) >= most) {
      plan.why_apart = "it is as wide as pays already";
    } else if (structure.passes[0].graph.nodes.size() > kMostNodesToAlign) {
      plan.why_apart = "its graph is too long to align";
    } else {
      plan.why_apart = "no array with room matches half of its graph";
      waiting.push_back({&plan, &structure, StepList(structure, 0), most});
    }
  }

  waiting.sort([](const Narrow& a, const Narrow& b) { return a.list.steps.size() < b.list.steps.size(); });
  while (!waiting.empty()) {
    Chain chain(std::move(waiting.front()));
    waiting.pop_front();
    extend(chain, waiting, options.memory);
    chain.merge();
  }
  std::erase_if(plans, [](const ArrayPlan& plan) { return plan.members.empty(); });
}

}  // namespace hfta::fused
