#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fused/graph/schemas.h"

// Given an index or a probability that is out of range, an operator throws on a CPU. On a GPU it fails an assertion in
// its kernel, after which no CUDA call in the process works. So there we look at such arguments first.
namespace hfta::fused {

// The numbers that one of a call's tensors may hold.
struct Domain {
  size_t place = 0;            // Of the argument.
  std::optional<size_t> item;  // In a list.
  c10::Scalar low, high;
  std::optional<int64_t> also;  // A label that is ignored.

  // Where the tensor's numbers are not in it. A NaN never is.
  [[nodiscard]] at::Tensor is_outside(const at::Tensor& tensor) const;
  // The tensor, with a number that is in it wherever `outside` holds.
  [[nodiscard]] at::Tensor moved_inside(const at::Tensor& tensor, const at::Tensor& outside) const;
  [[nodiscard]] std::string error_for(const std::string& op) const;
};

// `op` is as in "aten::gather". Only the tensors' shapes and types are read.
[[nodiscard]] std::vector<Domain> domains_of(const std::string& op, Arguments arguments);

// Throws that error if an argument is outside its domain. It waits for the tensors' device.
void check_domains(const std::string& op, Arguments arguments);

}  // namespace hfta::fused
