#include "fused/plan/listing.h"

#include "fused/exec/segments.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

void list_operators(ArrayPlan& plan, const Captures& all, c10::Device device) {
  Captures captures;
  for (const size_t member : plan.members) captures.push_back(all[member]);
  const auto list = [&](const FusedGraph& graph) {
    for (const Choice& choice : choose_rules(graph, plan.backend, device)) {
      const std::string name = choice.node->op.substr(choice.node->op.find("::") + 2);
      plan.operators[choice.rule].push_back(name);
      if (graph.width() < std::ssize(captures)) plan.operators_apart.push_back(name);
    }
  };
  const std::vector<Structure::Pass>& passes = captures[0]->structure->passes;
  // The usual training step comes first.
  for (size_t pass = 0; pass < passes.size() && passes[pass].phase == static_cast<int64_t>(pass); ++pass) {
    if (plan.sections.empty()) {
      std::vector<const Literals*> literals;
      for (const auto& capture : captures) literals.push_back(&capture->literals[pass]);
      list(FusedGraph(passes[pass].graph, literals));
    } else {
      for (const Segment& segment : cut_into_segments(captures, pass)) list(*segment.graph);
    }
  }
}

}  // namespace hfta::fused
