#pragma once

#include <functional>
#include <optional>

#include "fused/graph/graph.h"

namespace hfta::fused {

// What a pointwise operator of real numbers or truths computes, with an input for each position of its arguments.
[[nodiscard]] std::optional<Expression> expression_of(const Graph& graph, const Node& node);

// Makes one op::Pointwise of each chain of pointwise nodes, of one shape, whose inner results nothing else uses. The
// last must be one that `has_kernel`, and the others must differ between trials.
void merge_pointwise(Graph& graph, const std::function<bool(const Node&)>& has_kernel,
                     const std::function<bool(const Node&)>& is_per_trial);

}  // namespace hfta::fused
