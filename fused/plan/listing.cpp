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
      const auto list = [&](const Node& node, Rule rule) {
        plan.operators[rule].push_back(node.name.substr(node.name.find("::") + 2));
        if (segment.graph->width() < std::ssize(captures)) plan.operators_apart.push_back(plan.operators[rule].back());
      };
      for (const Choice& choice : schedule(*segment.graph, backend, device)) {
        list(*choice.node, choice.rule);
        for (const Node& folded : choice.node->epilogue) list(folded, choice.rule);
      }
    }
  }
}

}  // namespace hfta::fused
