#include "fused/fuser.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <stdexcept>

#include "fused/exec/array_parts.h"
#include "fused/exec/sections.h"
#include "fused/plan/choice.h"
#include "fused/plan/grouping.h"
#include "fused/plan/listing.h"
#include "fused/plan/merge.h"
#include "fused/plan/widths.h"

namespace hfta::fused {
namespace {

// `wanted`, or the best backend that can run these recipes as one array. If that is none, it comes with the reason.
std::pair<Backend, std::string> backend_for(std::span<const Recipe> recipes, const Captures& captures, Backend wanted,
                                            CaptureCache& cache, const FuserOptions& options) {
  for (const auto& capture : captures) {
    if (!capture->structure) return {Backend::kUnfused, capture->refusal};
  }
  const std::vector<Section> sections = line_up(captures).sections;
  const Structure& first = *captures[0]->structure;
  const Backend backend =
      usable_backend(first, sections.size() == 1 ? wanted : Backend::kAten, std::ssize(recipes), options);
  for (const Section& section : sections) {
    const auto& capture = captures[section.first];
    if (!can_share_an_array(first, *capture->structure)) return {Backend::kUnfused, "their graphs differ too much"};
    std::string objection = cache.objection(recipes[section.first], capture, backend);
    if (!objection.empty()) return {Backend::kUnfused, std::move(objection)};
  }
  return {backend, ""};
}

}  // namespace

Fuser::Fuser(FuserOptions options, Examples examples) : options_(options) {
  if (examples.train_rows.empty()) throw std::invalid_argument("Examples::train_rows must list a batch size");
  cache_ = std::make_unique<CaptureCache>(std::move(examples), options.device);
}

Fuser::~Fuser() = default;

std::vector<ArrayPlan> Fuser::plan(std::span<const Recipe> recipes, const WidthController* widths,
                                   int64_t trials_per_core) {
  FuserOptions options = options_;
  if (trials_per_core > 0) options.trials_per_core = trials_per_core;
  options.device = options.plans_for.value_or(options.device);
  // A GPU takes one thread's work at a time, and cuBLAS would keep a workspace for each.
  const Captures captures = capture_all(recipes, *cache_, options_.device.is_cpu() ? options.threads : 1);
  std::vector<ArrayPlan> plans;
  for (const std::vector<size_t>& members : group_recipes(recipes, captures, options)) {
    std::ranges::move(cut_into_arrays(members, recipes, captures, *cache_, options, widths), std::back_inserter(plans));
  }
  merge_narrow_arrays(plans, captures, options, widths);
  for (ArrayPlan& plan : plans) {
    if (plan.reason.empty()) try_within_memory([&] { list_operators(plan, captures, options_.device); });
  }
  return plans;
}

Array Fuser::make_array(std::span<const Recipe> recipes, Backend backend, std::span<const int64_t> blank) {
  if (recipes.empty()) throw std::invalid_argument("an array needs at least one recipe");
  Captures captures;
  std::string why_unfused;
  if (backend != Backend::kUnfused) {
    for (const Recipe& recipe : recipes) captures.push_back(cache_->capture_of(recipe));
    std::tie(backend, why_unfused) = backend_for(recipes, captures, backend, *cache_, options_);
  }
  ArrayParts parts = assemble(recipes, std::move(captures), backend, options_.device, blank);
  parts.why_unfused = std::move(why_unfused);
  return Array(std::move(parts));
}

void use_one_core() {
  at::internal::lazy_init_num_threads();  // Or the first operator would undo the next line.
  at::set_num_threads(1);
}

}  // namespace hfta::fused
