#include "fused/cpu/lanes/heads.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/bincount.h>
#include <ATen/ops/cat.h>

#include <map>
#include <set>

#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused::lanes {
namespace {

// A value as a view of `root`.
struct Traced {
  ValueId root;
  at::Tensor indices;
};

// Adds the nodes on the way to `views`.
Traced trace(ValueId id, const Workspace& workspace, std::set<const Node*>& views) {
  const Node* node = workspace.maker(id);
  const bool is_view = node && (node->as<op::Reshape>() || node->as<op::Rearrange>()) && node->tensor(0) != kNoValue;
  if (!is_view || workspace.value(id).needs_gradient != workspace.value(node->tensor(0)).needs_gradient) {
    return {id, numbered(workspace.value(id).sizes)};
  }
  views.insert(node);
  const Traced source = trace(node->tensor(0), workspace, views);
  const auto result = std::ranges::find(node->results, id) - node->results.begin();
  return {source.root, rearranged(workspace.graph(), *node, [&](ValueId) { return source.indices; })[result]};
}

bool serve_nothing_else(const std::set<const Node*>& views, const Node& attention, const Workspace& workspace) {
  std::map<ValueId, int> uses;
  for (const Node* view : views) ++uses[view->tensor(0)];
  for (size_t place = 0; place < 3; ++place) ++uses[attention.tensor(place)];
  return std::ranges::all_of(views, [&](const Node* view) {
    return std::ranges::all_of(view->results, [&](ValueId id) { return uses[id] == workspace.uses(id); });
  });
}

// If so, writing their gradients writes each element of the root's once.
bool divide_root(std::span<const Traced> operands, ValueId root, const Workspace& workspace) {
  std::vector<at::Tensor> parts;
  for (const Traced& operand : operands) {
    if (operand.root == root) parts.push_back(operand.indices.flatten());
  }
  return at::bincount(at::cat(parts), {}, workspace.value(root).count()).eq(1).all().item<bool>();
}

}  // namespace

std::optional<Heads> heads_at(const at::Tensor& indices) {
  const int64_t rows = indices.size(-2), columns = indices.size(-1);
  const at::Tensor matrices = indices.reshape({-1, rows, columns}).to(at::kLong);
  const at::Tensor starts = matrices.select(2, 0).select(1, 0).contiguous();
  const int64_t stride = rows == 1 ? 0 : matrices[0][1][0].sub(starts[0]).item<int64_t>();
  const at::Tensor within = at::arange(rows).mul(stride).unsqueeze(1).add(at::arange(columns));
  if (!matrices.equal(starts.view({-1, 1, 1}).add(within))) return std::nullopt;
  const int64_t* first = starts.const_data_ptr<int64_t>();
  return Heads{.starts = {first, first + starts.numel()}, .row_stride = stride};
}

std::array<Heads, 3> find_heads(const Node& attention, Workspace& workspace) {
  std::set<const Node*> views;
  std::vector<Traced> operands;
  for (size_t place = 0; place < 3; ++place) operands.push_back(trace(attention.tensor(place), workspace, views));
  const bool in_place =
      serve_nothing_else(views, attention, workspace) && std::ranges::all_of(operands, [&](const Traced& operand) {
        return heads_at(operand.indices) && divide_root(operands, operand.root, workspace);
      });
  if (in_place) std::ranges::for_each(views, [&](const Node* view) { workspace.absorb(*view); });

  std::array<Heads, 3> heads;
  std::map<ValueId, float*> gradients;
  for (size_t place = 0; place < 3; ++place) {
    const ValueId id = in_place ? operands[place].root : attention.tensor(place);
    heads[place] = *heads_at(in_place ? operands[place].indices : numbered(workspace.value(id).sizes));
    heads[place].values = workspace.vectors(id);
    if (!in_place || !gradients.contains(id)) gradients[id] = workspace.gradient_target(id);
    heads[place].gradient = gradients[id];
  }
  return heads;
}

}  // namespace hfta::fused::lanes
