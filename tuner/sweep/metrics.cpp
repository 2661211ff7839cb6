#include "tuner/sweep/metrics.h"

#include <algorithm>
#include <set>

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::tuner {

std::vector<std::string> read_other_metrics(const Node& node) {
  std::vector<std::string> names = {"all"};
  for (const MetricSpec& metric : kMetrics) names.push_back(metric.name);
  std::set<size_t> chosen;
  for (const Node& name : node.is_list() ? node.children : std::vector{node}) {
    chosen.insert(read_word(name, "metric.also", names));
  }
  if (chosen.contains(0)) return {"all"};
  std::vector<std::string> also;
  for (const size_t index : chosen) {
    if (kMetrics[index - 1].needs_outputs) also.push_back(names[index]);  // The others are measured anyway.
  }
  return also;
}

std::vector<std::string> output_metrics(const Sweep& sweep, TaskKind task) {
  const auto is_listed = [&](const std::string& name) { return std::ranges::count(sweep.metric.also, name) > 0; };
  std::vector<std::string> names;
  for (const MetricSpec& metric : kMetrics) {
    if (!metric.needs_outputs || metric.task != task || (sweep.own_model && sweep.own_model->measures(metric.name))) {
      continue;
    }
    if (metric.name == sweep.metric.name || is_listed(metric.name) || is_listed("all")) names.push_back(metric.name);
  }
  return names;
}

}  // namespace hfta::tuner
