#include "fused/exec/alignment.h"

#include <c10/util/overloaded.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace hfta::fused {
namespace {

std::string weight_text(const WeightInfo& weight) { return fmt::format("{:?} of phase {}", weight.name, weight.phase); }

// Whether a gradient reaches a value is part of it. Or a trial's neighbour would give its unused weights a gradient of
// zero, and weight decay would move them.
std::string value_text(const Structure& structure, const StepList& list, ValueId id) {
  if (id == kNoValue) return "none;";
  const Value& value = list.graph->values[id];
  const auto [kind, index] = list.origins[id];
  const std::string source = kind == Origin::kWeight  ? weight_text(structure.weights[index])
                             : kind == Origin::kBatch ? std::to_string(index)
                                                      : "";
  return fmt::format("{}{} {} {} {};", c10::toString(value.dtype), value.sizes, value.needs_gradient,
                     static_cast<int>(kind), source);
}

std::string step_text(const Structure& structure, const StepList& list, const Node& step) {
  const auto list_text = [&](const std::vector<ValueId>& ids) {
    std::string text;
    for (const ValueId id : ids) text += value_text(structure, list, id);
    return "[" + text + "]";
  };
  if (step.name == StepList::kUpdate) {
    const WeightInfo& buffer = structure.weights[std::get<c10::IValue>(step.arguments[1]).toInt()];
    return fmt::format("{} {}{} = {}", weight_text(buffer), c10::toString(buffer.dtype), buffer.sizes,
                       list_text(step.inputs()));
  }
  std::string text =
      fmt::format("{} {} {} {} {}", step.name, step.writes, step.grad_mode, step.random_site, list_text(step.results));
  for (const Argument& argument : step.arguments) {
    text += std::visit(c10::overloaded([](const c10::IValue& literal) { return c10::str(literal, ";"); },
                                       [&](const TensorArgument& one) { return value_text(structure, list, one.id); },
                                       [&](const ListArgument& many) { return list_text(many.ids); },
                                       [](const NumberArgument& /*number*/) { return std::string("#;"); }),
                       argument);
  }
  return text;
}

}  // namespace

StepList::StepList(const Structure& structure, size_t pass)
    : graph(&structure.passes[pass].graph), origins(graph->values.size()), steps(graph->nodes) {
  const auto mark = [&](const std::vector<ValueId>& ids, Origin::Kind kind) {
    for (size_t index = 0; index < ids.size(); ++index) origins[ids[index]] = {kind, index};
  };
  mark(graph->batch, Origin::kBatch);
  mark(graph->weights, Origin::kWeight);
  mark(graph->constants, Origin::kConstant);

  const auto add_step = [&](const char* op, ValueId id, size_t place) {
    steps.push_back({.name = op, .arguments = {TensorArgument{id}, c10::IValue(static_cast<int64_t>(place))}});
  };
  for (size_t place = 0; place < graph->outputs.size(); ++place) add_step(kOutput, graph->outputs[place], place);
  for (const BufferUpdate& update : graph->updates) add_step(kUpdate, update.value, update.weight);

  for (const Node& step : steps) {
    std::string text = step_text(structure, *this, step);
    signatures.push_back({std::hash<std::string>()(text), std::move(text)});
  }
}

std::vector<int64_t> match(const StepList& left, const StepList& right) {
  const std::vector<StepList::Signature>&a = left.signatures, &b = right.signatures;
  std::vector longest(a.size() + 1, std::vector<int32_t>(b.size() + 1));  // From a[i] and b[j] on.
  for (size_t i = a.size(); i-- > 0;) {
    for (size_t j = b.size(); j-- > 0;) {
      longest[i][j] = a[i] == b[j] ? longest[i + 1][j + 1] + 1 : std::max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  std::vector<int64_t> matches(a.size(), kNoMatch);
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    if (a[i] == b[j]) {
      matches[i++] = static_cast<int64_t>(j++);
    } else {
      ++(longest[i + 1][j] >= longest[i][j + 1] ? i : j);
    }
  }
  return matches;
}

std::vector<JointStep> align(std::span<const StepList> lists) {
  std::vector<std::vector<int64_t>> matches;
  for (size_t list = 0; list + 1 < lists.size(); ++list) {
    matches.push_back(match(lists[list], lists[list + 1]));
  }
  matches.emplace_back(lists.back().steps.size(), kNoMatch);

  std::vector<JointStep> joint_steps;
  std::vector<int64_t> done(lists.size());
  // Takes a list's next step with its matches. Each list to the right first catches up, and has no match to the
  // left while it does, since matches keep their order.
  const auto take = [&](const auto& self, size_t first) -> void {
    JointStep joint{.first_list = first};
    for (size_t list = first;; ++list) {
      const int64_t step = done[list]++;
      joint.steps.push_back(&lists[list].steps[step]);
      if (matches[list][step] == kNoMatch) break;
      while (done[list + 1] < matches[list][step]) self(self, list + 1);
    }
    joint_steps.push_back(std::move(joint));
  };
  for (size_t list = 0; list < lists.size(); ++list) {
    while (done[list] < std::ssize(lists[list].steps)) take(take, list);
  }
  return joint_steps;
}

}  // namespace hfta::fused
