#include "fused/exec/sections.h"

#include <algorithm>

namespace hfta::fused {

void StoreLayout::add(const std::vector<WeightInfo>& own, int64_t count) {
  constexpr size_t kNowhere = -1;
  const Section before = sections.empty() ? Section() : sections.back();
  Section& section =
      sections.emplace_back(Section{before.first + before.count, count, own, std::vector(own.size(), kNowhere)});
  std::vector<bool> is_taken(weights.size());
  for (size_t i = 0; i < own.size(); ++i) {
    const auto same = std::ranges::find(before.weights, own[i]);
    if (same == before.weights.end()) continue;
    section.places[i] = before.places[same - before.weights.begin()];
    is_taken[section.places[i]] = true;
  }
  for (size_t i = 0; i < own.size(); ++i) {
    for (size_t place = 0; place < is_taken.size() && section.places[i] == kNowhere; ++place) {
      const WeightInfo& there = weights[place];
      if (is_taken[place] || there.sizes != own[i].sizes || there.dtype != own[i].dtype ||
          there.phase != own[i].phase) {
        continue;
      }
      section.places[i] = place;
      is_taken[place] = true;
    }
    if (section.places[i] != kNowhere) continue;
    section.places[i] = weights.size();
    weights.push_back(own[i]);
  }
}

StoreLayout lay_out_store(std::span<const std::shared_ptr<const Capture>> captures) {
  StoreLayout layout;
  for (size_t slot = 0; slot < captures.size(); ++slot) {
    if (slot == 0 || captures[slot]->structure != captures[slot - 1]->structure) {
      layout.add(captures[slot]->structure->weights, 0);
    }
    ++layout.sections.back().count;
  }
  return layout;
}

bool can_share_an_array(const Structure& one, const Structure& other) {
  const auto trained_type = [](const Structure& structure) {
    return std::ranges::find_if(structure.weights, [](const WeightInfo& weight) { return weight.phase >= 0; })->dtype;
  };
  // The sections' outputs are joined.
  const auto outputs_fit = [](const Graph& a, const Graph& b) {
    return std::ranges::equal(a.outputs, b.outputs, [&](ValueId x, ValueId y) {
      return a.values[x].sizes == b.values[y].sizes &&
             (a.values[x].sizes.empty() || a.values[x].dtype == b.values[y].dtype);
    });
  };
  return one.precision == other.precision && trained_type(one) == trained_type(other) &&
         std::ranges::equal(one.passes, other.passes, [&](const Structure::Pass& a, const Structure::Pass& b) {
           return a.phase == b.phase && a.shape == b.shape && a.ends_in_guard == b.ends_in_guard &&
                  (&one == &other || !(a.graph.takes_gradients() || b.graph.takes_gradients())) &&
                  outputs_fit(a.graph, b.graph);
         });
}

}  // namespace hfta::fused
