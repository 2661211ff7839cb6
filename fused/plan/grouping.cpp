#include "fused/plan/stages.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "fused/core/divide_up.h"
#include "fused/core/formula.h"

namespace hfta::fused {
namespace {

// The indices of recipes, sorted into lists with equal keys, in the order of each list's first.
template <typename KeyOf>
Groups group_by(const std::vector<size_t>& indices, const KeyOf& key_of) {
  std::map<decltype(key_of(0)), size_t> places;
  Groups groups;
  for (const size_t index : indices) {
    const auto [place, is_new] = places.try_emplace(key_of(index), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(index);
  }
  return groups;
}

// Each optimizer's formula in a pack costs a pass over the weights. So only the trials that are left over from full
// packs mix formulas, and only if that needs fewer packs.
Groups group_for_packs(const std::vector<size_t>& members, std::span<const Recipe> recipes, size_t width) {
  Groups apart = group_by(members, [&](size_t index) {
    std::vector<Formula> formulas;
    for (const OptimizerSettings& settings : recipes[index].optimizers) formulas.push_back(formula_of(settings.kind));
    return formulas;
  });
  Groups packs;
  std::vector<size_t> left_over;
  int64_t packs_apart = 0;
  for (const std::vector<size_t>& same : apart) {
    const auto rest = same.end() - static_cast<ptrdiff_t>(same.size() % width);
    if (rest != same.begin()) packs.emplace_back(same.begin(), rest);
    left_over.insert(left_over.end(), rest, same.end());
    packs_apart += rest != same.end();
  }
  if (divide_up(std::ssize(left_over), static_cast<int64_t>(width)) == packs_apart) return apart;
  for (size_t i = 0; i < left_over.size(); ++i) {
    if (i % width == 0) packs.emplace_back();
    packs.back().insert(std::ranges::upper_bound(packs.back(), left_over[i]), left_over[i]);
  }
  return packs;
}

}  // namespace

Groups group_recipes(std::span<const Recipe> recipes, const Captures& captures, const PlanOptions& options) {
  std::vector<size_t> all(recipes.size());
  std::iota(all.begin(), all.end(), 0);
  Groups groups;
  for (std::vector<size_t>& members : group_by(all, [&](size_t index) { return captures[index]->structure.get(); })) {
    const Capture& first = *captures[members[0]];
    const Backend* backend = first.structure ? &choose_backend(first, std::ssize(members), options) : nullptr;
    if (backend && backend->largest_pack() > 0) {
      const int64_t width = choose_width(*first.structure, *backend, options);
      std::ranges::move(group_for_packs(members, recipes, width), std::back_inserter(groups));
    } else {
      groups.push_back(std::move(members));
    }
  }
  return groups;
}

}  // namespace hfta::fused
