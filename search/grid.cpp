#include "search/grid.h"

#include <algorithm>
#include <set>
#include <stdexcept>

namespace hfta::search {
namespace {

constexpr size_t kMostNodes = 100'000;

int64_t multiplier(uint64_t count) { return static_cast<int64_t>(std::clamp<uint64_t>(count, 1, Grid::kVast)); }

}  // namespace

Grid::Grid(const Space& space) : space_(&space), dependents_(space.size()), ever_active_(space.size()) {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < space.size(); ++i) {
    for (const Condition& condition : space[i].conditions) {
      dependents_[positions.at(condition.name)].emplace_back(i, &condition);
    }
    positions[space[i].name] = i;
  }
  node_for(0, {});
  known_.clear();
}

size_t Grid::node_for(size_t position, const Excluded& excluded) {
  if (const auto found = known_.find({position, excluded}); found != known_.end()) return found->second;
  if (nodes_.size() > kMostNodes) throw std::length_error("the conditions interlock in too many ways to count");
  Node node{.size = 1};
  if (position < space_->size()) node = {.size = 0, .branches = branches_of(position, excluded)};
  for (const Branch& branch : node.branches) {
    node.size = capped_sum(node.size, capped_product(multiplier(branch.count), nodes_[branch.next].size));
  }
  nodes_.push_back(std::move(node));
  return known_[{position, excluded}] = nodes_.size() - 1;
}

std::vector<Grid::Branch> Grid::branches_of(size_t position, const Excluded& excluded) {
  const auto node_after = [&](const auto& holds) {
    std::set<size_t> later(excluded.begin(), excluded.end());
    later.erase(position);
    for (const auto& [dependent, condition] : dependents_[position]) {
      if (!holds(*condition)) later.insert(dependent);
    }
    return node_for(position + 1, {later.begin(), later.end()});
  };
  const auto node_after_value = [&](const Value& value) {
    return node_after([&](const Condition& condition) { return condition.accepts(value); });
  };
  if (std::ranges::binary_search(excluded, position)) {
    return {{.next = node_after([](const Condition&) { return false; })}};
  }
  ever_active_[position] = true;

  // Only the values that a condition lists need a branch of their own.
  const Distribution& distribution = (*space_)[position].distribution;
  const auto count = count_values(distribution);
  std::set<uint64_t> starts = {0};
  for (const auto& [dependent, condition] : dependents_[position]) {
    for (const Value& value : condition->values) {
      if (count) {
        if (const auto index = index_of(distribution, value)) starts.insert({*index, *index + 1});
      } else if (const auto span = quantiles_of(distribution, value); span && span->high > span->low) {
        node_after_value(value);  // Only to see what it makes active.
      }
    }
  }
  if (!count) {
    infinite_ = true;
    return {{.count = 1, .next = node_after([](const Condition& condition) { return condition.negated; })}};
  }
  starts.insert(*count);
  std::vector<Branch> branches;
  for (auto start = starts.begin(); *start != *count; ++start) {
    branches.push_back({*start, *std::next(start) - *start, node_after_value(value_at(distribution, *start))});
  }
  return branches;
}

std::optional<int64_t> Grid::size() const { return infinite_ ? std::nullopt : std::optional(nodes_.back().size); }

Params Grid::at(int64_t index) const {
  Params params;
  const Node* node = &nodes_.back();
  for (const Parameter& parameter : *space_) {
    for (const Branch& branch : node->branches) {
      const Node& next = nodes_[branch.next];
      const int64_t size = capped_product(multiplier(branch.count), next.size);
      if (index >= size) {
        index -= size;
        continue;
      }
      if (branch.count > 0) params[parameter.name] = value_at(parameter.distribution, branch.first + index / next.size);
      index %= next.size;
      node = &next;
      break;
    }
  }
  return params;
}

}  // namespace hfta::search
