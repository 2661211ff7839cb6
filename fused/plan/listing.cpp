#include "fused/plan/stages.h"

#include "fused/backend/schedule.h"
#include "fused/exec/segments.h"

namespace hfta::fused {

void list_operators(ArrayPlan& plan, const Captures& all, const Backend& backend, c10::Device device) {
  Captures captures;
  for (const size_t member : plan.members) captures.push_back(all[member]);
  const std::vector<Structure::Pass>& passes = captures[0]->structure->passes;
  // The usual training step comes first.
  for (size_t pass = 0; pass < passes.size() && passes[pass].phase == static_cast<int64_t>(pass); ++pass) {
    for (const Segment& segment : cut_into_segments(captures, pass)) {
      for (const Choice& choice : schedule(*segment.graph, backend, device)) {
        const Node& node = *choice.node;
        const bool is_off =
            choice.rule != Rule::kKernel && backend.largest_pack() > 0 && segment.graph->needs_gradient(node);
        const auto list = [&](const std::string& name) {
          const std::string& listed = plan.operators[choice.rule].emplace_back(name.substr(name.find("::") + 2));
          if (segment.graph->width() < std::ssize(captures)) plan.operators_apart.push_back(listed);
          if (is_off) plan.off_kernels.insert(listed);
        };
        if (node.as<op::Pointwise>()) std::ranges::for_each(node.as<op::Pointwise>()->merged, list);
        list(node.name);
        for (const Node& folded : node.epilogue) list(folded.name);
      }
    }
  }
}

}  // namespace hfta::fused
