#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace c10 {
class OperatorHandle;
}

// What we need to know of ATen's operators, from their schemas and tags where those tell.
namespace hfta::fused {

using Arguments = std::span<const c10::IValue>;

// "aten::add.Tensor", and back. `operator_named` throws if there is none.
[[nodiscard]] std::string name_of(const c10::OperatorHandle& op);
[[nodiscard]] c10::OperatorHandle operator_named(const std::string& name);
// "add", from either.
[[nodiscard]] std::string_view base_name(std::string_view name);

// The tensors among some arguments or results, lists included, in order. Some may be undefined.
[[nodiscard]] std::vector<at::Tensor> tensors_in(Arguments values);
// Where a call with these arguments runs.
[[nodiscard]] c10::Device device_of(Arguments arguments);

// Whether the call takes random numbers from a default generator.
[[nodiscard]] bool draws(const c10::OperatorHandle& op, Arguments arguments);
// The places of the arguments whose contents the call changes.
[[nodiscard]] std::vector<size_t> written_arguments(const c10::OperatorHandle& op, Arguments arguments);
// Whether it changes a tensor's shape or flags in place, as `squeeze_` does.
[[nodiscard]] bool changes_metadata(const c10::OperatorHandle& op);
// The operator that returns what this one writes into its first argument: `add` for `add_`.
[[nodiscard]] std::optional<std::string> functional_twin(const c10::OperatorHandle& op);
// Whether it gives the host a number that depends on a tensor's contents.
[[nodiscard]] bool reads_to_host(const c10::OperatorHandle& op, Arguments arguments);
// The tensors whose contents decide the shape of the result.
[[nodiscard]] std::vector<at::Tensor> shape_deciders(const c10::OperatorHandle& op, Arguments arguments);

}  // namespace hfta::fused
