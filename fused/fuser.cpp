#include "fused/fuser.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "fused/exec/array_parts.h"
#include "fused/exec/sections.h"
#include "fused/plan/choice.h"
#include "fused/plan/stages.h"
#include "fused/registry.h"

namespace hfta::fused {
namespace {

// The one with this name if it is a candidate and can run the trials here, and otherwise the last.
const Backend& usable_backend(const std::string& name, const Backends& candidates, const Captures& captures) {
  return **std::ranges::find_if(candidates, [&](const Backend* one) {
    const auto can_run = [&](const auto& capture) { return capture->structure && one->can_run(*capture->structure); };
    const bool has_room = one->largest_pack() == 0 || std::ssize(captures) <= one->largest_pack();
    return one == candidates.back() || (one->name() == name && has_room && std::ranges::all_of(captures, can_run));
  });
}

// Why these recipes cannot be one fused array, or an empty string.
std::string why_unfusable(std::span<const Recipe> recipes, const Captures& captures, const Backend& backend,
                          CaptureCache& cache) {
  for (const auto& capture : captures) {
    if (!capture->structure) return capture->refusal;
  }
  for (const Section& section : lay_out_store(captures).sections) {
    const auto& capture = captures[section.first];
    if (!can_share_an_array(*captures[0]->structure, *capture->structure)) return "their graphs differ too much";
    if (std::string refusal = cache.refusal(recipes[section.first], capture, backend); !refusal.empty()) return refusal;
  }
  return {};
}

}  // namespace

Fuser::Fuser(FuserOptions options, Examples examples) : options_(std::move(options)) {
  if (examples.shapes(Mode::kTrain).empty()) throw std::invalid_argument("Examples::train_rows must list a batch size");
  cache_ = std::make_unique<CaptureCache>(std::move(examples), options_.device);
}

Fuser::~Fuser() = default;

std::vector<ArrayPlan> Fuser::plan(std::span<const Recipe> recipes, const WidthController* widths,
                                   int64_t trials_per_core) {
  PlanOptions options{options_};
  if (trials_per_core > 0) options.trials_per_core = trials_per_core;
  options.device = options.plans_for.value_or(options.device);
  options.backends = backends_for(options.device, options.kernels);
  const Backend* checker = options.plans_for ? backends_for(options_.device, options.kernels).back() : nullptr;
  // A GPU takes one thread's work at a time, and cuBLAS would keep a workspace for each.
  Captures captures = capture_all(recipes, *cache_, options_.device.is_cpu() ? options.threads : 1);
  const std::map<size_t, std::string> why_unpadded = pad_like_shapes(
      recipes, captures, *cache_, options, checker ? *checker : *options.backends.back(), /*is_for_plan=*/true);
  std::vector<ArrayPlan> plans;
  for (const std::vector<size_t>& members : group_recipes(recipes, captures, options)) {
    std::ranges::move(cut_into_arrays(members, recipes, captures, *cache_, options, widths, checker),
                      std::back_inserter(plans));
  }
  merge_narrow_arrays(plans, captures, options, widths);
  for (ArrayPlan& plan : plans) {
    if (!plan.reason.empty()) continue;
    std::set<const Structure*> padded;
    for (const size_t member : plan.members) {
      if (captures[member]->unpadded) padded.insert(captures[member]->unpadded.get());
      if (why_unpadded.contains(member) && plan.sections.empty()) plan.why_apart = why_unpadded.at(member);
    }
    plan.padded_shapes = padded.size() > 1 ? std::ssize(padded) : 0;
    const Backend& backend = **std::ranges::find(options.backends, plan.backend, &Backend::name);
    try_within_memory([&] { list_operators(plan, captures, backend, options_.device); });
  }
  return plans;
}

Array Fuser::make_array(std::span<const Recipe> recipes, const std::string& backend, std::span<const int64_t> blank) {
  if (recipes.empty()) throw std::invalid_argument("an array needs at least one recipe");
  const Backends candidates = backends_for(options_.device, options_.kernels);
  Captures captures;
  std::string why_unfused;
  if (backend != kUnfused) {
    for (const Recipe& recipe : recipes) captures.push_back(cache_->capture_of(recipe));
    why_unfused = why_unfusable(recipes, captures, usable_backend(backend, candidates, captures), *cache_);
    if (!why_unfused.empty()) captures.clear();
    pad_like_shapes(recipes, captures, *cache_, {options_, candidates}, *candidates.back(), /*is_for_plan=*/false);
  }
  const Backend& usable = captures.empty() ? *candidates.back() : usable_backend(backend, candidates, captures);
  ArrayParts parts =
      assemble(recipes, std::move(captures), usable, options_.device, driver_for(options_.device), blank);
  parts.why_unfused = std::move(why_unfused);
  return Array(std::move(parts));
}

}  // namespace hfta::fused
