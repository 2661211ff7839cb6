#include "fused/exec/alignment.h"

#include <c10/util/overloaded.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace hfta::fused {
namespace {

std::string weight_text(const WeightInfo& weight) { return fmt::format("{:?} of phase {}", weight.name, weight.phase); }

// Whether a gradient reaches a value is part of it. Or a trial's neighbour would give its idle weights a gradient of
// zero, and weight decay would move them.
std::string value_text(const Structure& structure, const Script& script, ValueId id) {
  if (id == kNoValue) return "none;";
  const Value& value = script.graph->values[id];
  const auto [kind, index] = script.origins[id];
  const std::string source = kind == Origin::kWeight  ? weight_text(structure.weights[index])
                             : kind == Origin::kBatch ? std::to_string(index)
                                                      : "";
  return fmt::format("{}{} {} {} {};", c10::toString(value.dtype), value.sizes, value.needs_gradient,
                     static_cast<int>(kind), source);
}

std::string step_text(const Structure& structure, const Script& script, const Node& step) {
  const auto list_text = [&](const std::vector<ValueId>& ids) {
    std::string text;
    for (const ValueId id : ids) text += value_text(structure, script, id);
    return "[" + text + "]";
  };
  if (step.op == Script::kUpdate) {
    const WeightInfo& buffer = structure.weights[std::get<c10::IValue>(step.arguments[1]).toInt()];
    return fmt::format("{} {}{} = {}", weight_text(buffer), c10::toString(buffer.dtype), buffer.sizes,
                       list_text(step.inputs()));
  }
  std::string text =
      fmt::format("{} {} {} {} {}", step.op, step.writes, step.grad_mode, step.random_site, list_text(step.results));
  for (const Argument& argument : step.arguments) {
    text += std::visit(c10::overloaded([](const c10::IValue& literal) { return c10::str(literal, ";"); },
                                       [&](const TensorArgument& one) { return value_text(structure, script, one.id); },
                                       [&](const ListArgument& list) { return list_text(list.ids); },
                                       [](const NumberArgument& /*number*/) { return std::string("#;"); }),
                       argument);
  }
  return text;
}

}  // namespace

Script::Script(const Structure& structure, size_t pass)
    : graph(&structure.passes[pass].graph), origins(graph->values.size()), steps(graph->nodes) {
  const auto mark = [&](const std::vector<ValueId>& ids, Origin::Kind kind) {
    for (size_t index = 0; index < ids.size(); ++index) origins[ids[index]] = {kind, index};
  };
  mark(graph->batch, Origin::kBatch);
  mark(graph->weights, Origin::kWeight);
  mark(graph->constants, Origin::kConstant);

  const auto add_step = [&](const char* op, ValueId id, size_t place) {
    steps.push_back({.op = op, .arguments = {TensorArgument{id}, c10::IValue(static_cast<int64_t>(place))}});
  };
  for (size_t place = 0; place < graph->outputs.size(); ++place) add_step(kOutput, graph->outputs[place], place);
  for (const BufferUpdate& update : graph->updates) add_step(kUpdate, update.value, update.weight);

  for (const Node& step : steps) {
    std::string text = step_text(structure, *this, step);
    signatures.push_back({std::hash<std::string>()(text), std::move(text)});
  }
}

std::vector<int64_t> match(const Script& left, const Script& right) {
  const std::vector<Script::Signature>&a = left.signatures, &b = right.signatures;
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

std::vector<JointStep> align(std::span<const Script> scripts) {
  std::vector<std::vector<int64_t>> matches;
  for (size_t script = 0; script + 1 < scripts.size(); ++script) {
    matches.push_back(match(scripts[script], scripts[script + 1]));
  }
  matches.emplace_back(scripts.back().steps.size(), kNoMatch);

  std::vector<JointStep> joint_steps;
  std::vector<int64_t> done(scripts.size());
  // Takes a script's next step with its matches. Each script to the right first catches up, and has no match to the
  // left while it does, since matches keep their order.
  const auto take = [&](const auto& self, size_t first) -> void {
    JointStep joint{.first_script = first};
    for (size_t script = first;; ++script) {
      const int64_t step = done[script]++;
      joint.steps.push_back(&scripts[script].steps[step]);
      if (matches[script][step] == kNoMatch) break;
      while (done[script + 1] < matches[script][step]) self(self, script + 1);
    }
    joint_steps.push_back(std::move(joint));
  };
  for (size_t script = 0; script < scripts.size(); ++script) {
    while (done[script] < std::ssize(scripts[script].steps)) take(take, script);
  }
  return joint_steps;
}

}  // namespace hfta::fused
