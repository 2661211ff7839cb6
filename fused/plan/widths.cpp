#include "fused/plan/stages.h"

#include <algorithm>
#include <string>

namespace hfta::fused {
namespace {

// Arrays of one kind run alike. It outlasts the captures, as their addresses would not.
size_t kind_of(const Capture& capture) {
  return capture.structure ? std::hash<std::string>()(capture.structure->text()) : 0;
}

WidthController::Advice next_width(const Capture& capture, const Backend& backend, const PlanOptions& options,
                                   int64_t waiting, const WidthController* widths, size_t kind) {
  if (options.plans_for && options.trials_per_core > 0) waiting = std::min(waiting, options.trials_per_core);
  if (backend.largest_pack() > 0) return {.width = trials_in_pack(capture, backend, waiting, options)};
  const Structure& structure = *capture.structure;
  if (widths == nullptr || options.width > 0) {
    return {.width = std::min(waiting, choose_width(structure, backend, options))};
  }
  return widths->advise(kind, predict_widths(structure, backend, options), waiting);
}

ArrayPlan whole_plan(std::span<const size_t> members, const Capture& first, const Backend& backend,
                     c10::Device device) {
  return {.members = {members.begin(), members.end()},
          .backend = backend.name(),
          .weights_per_trial = first.weight_count,
          .bytes = backend.estimate_bytes(*first.structure, std::ssize(members), device)};
}

}  // namespace

std::vector<ArrayPlan> cut_into_arrays(std::span<const size_t> members, std::span<const Recipe> recipes,
                                       const Captures& captures, CaptureCache& cache, const PlanOptions& options,
                                       const WidthController* widths, const Backend* checker) {
  std::vector<ArrayPlan> plans;
  const size_t kind = widths != nullptr ? kind_of(*captures[members[0]]) : 0;
  bool follows_probe = false;
  for (std::span<const size_t> waiting = members; !waiting.empty();) {
    const auto& capture = captures[waiting[0]];
    const Backend& backend =
        capture->structure ? choose_backend(*capture, std::ssize(waiting), options) : *options.backends.back();
    std::string refusal;
    if (!capture->unpadded)  // Padding has checked it.
      try_within_memory([&] { refusal = cache.refusal(recipes[waiting[0]], capture, checker ? *checker : backend); });
    if (refusal.empty()) {
      const auto [width, is_probe] = next_width(*capture, backend, options, std::ssize(waiting), widths, kind);
      plans.push_back(whole_plan(waiting.first(width), *capture, backend, options.device));
      plans.back().kind = kind;
      plans.back().follows_probe = follows_probe;
      follows_probe |= is_probe;
    } else if (capture == kNoRoom) {
      plans.push_back(
          {.members = {waiting[0]},
           .backend = (options.kernels == kAutoKernels ? options.backends.back() : options.backends.front())->name(),
           .reason = std::move(refusal)});
    } else {
      plans.push_back({.members = {waiting[0]},
                       .reason = std::move(refusal),
                       .weights_per_trial = capture->weight_count,
                       .bytes = capture->weight_count * 4 * static_cast<int64_t>(sizeof(float))});
    }
    waiting = waiting.subspan(plans.back().members.size());
  }
  return plans;
}

}  // namespace hfta::fused
