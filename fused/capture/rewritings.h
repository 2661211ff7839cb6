#pragma once

#include <optional>
#include <vector>

#include "fused/graph/schemas.h"

// Calls that the hook makes through other operators, which it then sees in their place. Each function gives the call's
// results, or nothing if it has left the call alone.
namespace hfta::fused {

using Rewritten = std::optional<std::vector<c10::IValue>>;

// Feature dropout, alpha dropout and attention with dropout, through operators of which only plain `dropout` draws. So
// there is one generator of masks, and any rule for `dropout` serves them all. Stored fingerprints hold these calls.
[[nodiscard]] Rewritten through_plain_dropout(const c10::OperatorHandle& op, Arguments arguments);
// Attention as products and a softmax, with any dropout. Undefined for arguments that LibTorch should refuse.
[[nodiscard]] at::Tensor attention_in_parts(Arguments arguments);

// The usual random operators, through `hfta::uniform`, whose numbers all trials get in one call on any device.
[[nodiscard]] Rewritten through_uniform_draws(const c10::OperatorHandle& op, Arguments arguments);

// A recurrent network with dropout between its layers, one layer at a time. If it `is_recorded`, any of them and their
// cells, through `hfta::recurrence` and pointwise operators.
[[nodiscard]] Rewritten through_layers(const c10::OperatorHandle& op, Arguments arguments, bool is_recorded);

// For a recording: operators that have no rule or kernel, through those that have.
[[nodiscard]] Rewritten through_known_operators(const c10::OperatorHandle& op, Arguments arguments, c10::Device device);

}  // namespace hfta::fused
