#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/capture/capture.h"

// Partial fusion: arrays whose trials have different structures. docs/fusion.md has the whole of it.
namespace hfta::fused {

// Consecutive slots with one structure. A *whole* array has one section, and a *partial* one has more.
struct Section {
  int64_t first = 0;
  int64_t count = 0;
  std::vector<WeightInfo> weights;  // As its trials' tasks have them.
  std::vector<size_t> places;       // Where each of those is in the store.

  [[nodiscard]] bool holds(int64_t slot) const { return slot >= first && slot < first + count; }
};

// The sections of an array, and the weights of its store. A weight that neighbouring sections both have is in one
// place. Any other takes a free place of its shape if there is one, so the store's names are only those of the first
// takers.
struct StoreLayout {
  std::vector<WeightInfo> weights;
  std::vector<Section> sections;

  void add(const std::vector<WeightInfo>& own, int64_t count);
};

// One capture per slot, each with a structure.
[[nodiscard]] StoreLayout lay_out_store(std::span<const std::shared_ptr<const Capture>> captures);

// Whether they agree in precision, phases, the number of their metrics and the type of their parameters.
[[nodiscard]] bool can_share_an_array(const Structure& one, const Structure& other);

}  // namespace hfta::fused
