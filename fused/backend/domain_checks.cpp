#include "fused/backend/backend.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <stdexcept>

#include "fused/capture/domains.h"

namespace hfta::fused {

Kernel DomainChecks::around(Kernel kernel, const FusedGraph& graph, const Node& node, c10::Device device) {
  const std::vector<c10::IValue> shapes = graph.arguments(node, 0, [&](ValueId id) {
    return at::empty(graph.values[id].sizes, at::TensorOptions(c10::kMeta).dtype(graph.values[id].dtype));
  });
  for (const Domain& domain : domains_of(node.name, shapes)) {
    const ValueId id = domain.item ? std::get<ListArgument>(node.arguments[domain.place]).ids[*domain.item]
                                   : node.tensor(domain.place);
    if (std::ranges::count(graph.constants, id) > 0) continue;  // Capture has checked it.
    if (!noted_.defined()) noted_ = at::full({}, -1, at::TensorOptions(device).dtype(at::kLong));
    kernel = [this, kernel = std::move(kernel), domain, id, error = std::ssize(errors_)](Frame& frame) {
      const at::Tensor given = frame.values[id], outside = domain.is_outside(given);
      noted_.masked_fill_(outside.any(), error);
      frame.values[id] = domain.moved_inside(given, outside);
      const auto restore = c10::make_scope_exit([&] { frame.values[id] = given; });
      kernel(frame);
    };
    errors_.push_back(domain.error_for(node.name));
  }
  return kernel;
}

void DomainChecks::check() const {
  const int64_t error = noted_.defined() ? noted_.item<int64_t>() : -1;
  if (error >= 0) throw std::runtime_error(errors_.at(error));
}

}  // namespace hfta::fused
