#include "fused/fuser.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <stdexcept>

#include "fused/partial/merge.h"
#include "fused/partial/sections.h"
#include "fused/plan/grouping.h"
#include "fused/plan/listing.h"
#include "fused/plan/widths.h"
#include "fused/run/array_parts.h"
#include "fused/run/choice.h"

namespace hfta::fused {
namespace {

// `wanted`, or the best backend that can run these recipes as one array.
Backend backend_for(std::span<const Recipe> recipes, const Captures& captures, Backend wanted, CaptureCache& cache,
                    const FuserOptions& options) {
  if (std::ranges::any_of(captures, [](const auto& one) { return !one->structure; })) return Backend::kUnfused;
  const std::vector<Section> sections = line_up(captures).sections;
  const Structure& first = *captures[0]->structure;
  const Backend backend =
      usable_backend(first, sections.size() == 1 ? wanted : Backend::kAten, std::ssize(recipes), options);
  const bool fuses = std::ranges::all_of(sections, [&](const Section& section) {
    const auto& capture = captures[section.first];
    return can_share_an_array(first, *capture->structure) &&
           cache.objection(recipes[section.first], capture, backend).empty();
  });
  return fuses ? backend : Backend::kUnfused;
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
  const Captures captures = capture_all(recipes, *cache_, options.threads);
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

Array Fuser::make_array(std::span<const Recipe> recipes, Backend backend) {
  if (recipes.empty()) throw std::invalid_argument("an array needs at least one recipe");
  Captures captures;
  if (backend != Backend::kUnfused) {
    for (const Recipe& recipe : recipes) captures.push_back(cache_->capture_of(recipe));
    backend = backend_for(recipes, captures, backend, *cache_, options_);
  }
  return Array(assemble(recipes, std::move(captures), backend, options_.device));
}

void use_one_core() {
  at::internal::lazy_init_num_threads();  // Or the first operator would undo the next line.
  at::set_num_threads(1);
}

}  // namespace hfta::fused
