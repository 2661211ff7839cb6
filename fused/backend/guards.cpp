#include "fused/backend/guards.h"

#include <ATen/ops/empty.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <mutex>

#include "fused/capture/domains.h"

namespace hfta::fused {
namespace {

// A note is a complaint's place in this list. The first stands for none.
std::vector<std::string> known_complaints = {""};
std::mutex complaints_turn;

int64_t note_for(const std::string& complaint) {
  const std::scoped_lock lock(complaints_turn);
  const int64_t place = std::ranges::find(known_complaints, complaint) - known_complaints.begin();
  if (place == std::ssize(known_complaints)) known_complaints.push_back(complaint);
  return place;
}

}  // namespace

Kernel guarded(Kernel kernel, const FusedGraph& graph, const Node& node) {
  const std::vector<c10::IValue> shapes = graph.arguments(node, 0, [&](ValueId id) {
    return at::empty(graph.values[id].sizes, at::TensorOptions(c10::kMeta).dtype(graph.values[id].dtype));
  });
  for (const Domain& domain : domains_of(node.op, shapes)) {
    const ValueId id = domain.item ? std::get<ListArgument>(node.arguments[domain.place]).ids[*domain.item]
                                   : node.tensor(domain.place);
    if (std::ranges::count(graph.constants, id) > 0) continue;  // Capture has checked it.
    kernel = [kernel = std::move(kernel), domain, id, note = note_for(domain.complaint(node.op))](Frame& frame) {
      if (!frame.complaint.defined()) return kernel(frame);
      const at::Tensor given = frame.values[id], outside = domain.is_outside(given);
      frame.complaint.masked_fill_(outside.any(), note);
      frame.values[id] = domain.mended(given, outside);
      const auto restore = c10::make_scope_exit([&] { frame.values[id] = given; });
      kernel(frame);
    };
  }
  return kernel;
}

void throw_any_complaint(const at::Tensor& complaint) {
  const auto note = complaint.item<int64_t>();
  if (note == 0) return;
  const std::scoped_lock lock(complaints_turn);
  throw std::runtime_error(known_complaints.at(note));
}

}  // namespace hfta::fused
