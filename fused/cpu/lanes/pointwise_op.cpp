#include <deque>
#include <map>
#include <optional>

#include "fused/cpu/kernels/expression.h"
#include "fused/cpu/lanes/operators.h"
#include "fused/graph/pointwise.h"

namespace hfta::fused::lanes {
namespace {

// For each block of a result's elements, the copies that fill it from an operand that broadcasts.
std::vector<std::vector<cpu::CopyRun>> spread(at::IntArrayRef own, at::IntArrayRef whole, int64_t block) {
  std::vector<std::pair<int64_t, int64_t>> axes;  // Sizes and strides, from the last, with like neighbours as one.
  for (int64_t back = 1, stride = 1; back <= std::ssize(whole); ++back) {
    const int64_t size = whole.end()[-back], has = back <= std::ssize(own) ? own.end()[-back] : 1;
    if (size == 1) continue;
    if (!axes.empty() && (axes.back().second == 0) == (has == 1)) {
      axes.back().first *= size;
    } else {
      axes.emplace_back(size, has == 1 ? 0 : stride);
    }
    stride *= has;
  }
  const int64_t count = c10::multiply_integers(whole);
  const auto [length, step] = axes[0];
  std::vector<std::vector<cpu::CopyRun>> blocks(divide_up(count, block));
  for (int64_t at = 0, run = 0; at < count; at += run) {
    int64_t from = 0;
    for (int64_t rest = at; const auto& [size, stride] : axes) from += std::exchange(rest, rest / size) % size * stride;
    run = std::min(length - at % length, block - at % block);
    blocks[at / block].push_back({static_cast<int32_t>(at % block), static_cast<int32_t>(from),
                                  static_cast<int32_t>(step), static_cast<int32_t>(run)});
  }
  return blocks;
}

// Computes some terms of an expression, a block at a time, so that only its inputs and outputs leave the cache.
class Routine : OnVectors {
 public:
  // A term whose vectors are in memory. If it has `blocks`, it is smaller than the result.
  struct Port {
    int term = 0;
    float* vectors = nullptr;
    std::vector<std::vector<cpu::CopyRun>> blocks;
  };
  using Numbers = std::map<int, cpu::PerLane<float>>;  // By term.

  // The elements in a block decide the order of a broadcast gradient's sum, so all packs have the same.
  [[nodiscard]] static int64_t block_for(cpu::Simd simd) { return simd.lanes() == 1 ? 512 : 64; }

  // It adds to the outputs that have blocks, and sets the others.
  Routine(const Expression& expression, const Numbers& numbers, std::vector<Port> inputs, std::vector<Port> outputs,
          Workspace& workspace)
      : OnVectors(workspace), block_(block_for(simd_)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
    const std::vector<Term>& terms = expression.terms;
    const auto is_input = [&](int term) { return std::ranges::count(inputs_, term, &Port::term) > 0; };
    std::vector<int> uses(terms.size());
    for (const Port& output : outputs_) ++uses[output.term];
    for (int term = std::ssize(terms) - 1; term >= 0; --term) {
      for (const int operand : terms[term].of) {
        if (operand >= 0 && uses[term] > 0 && !is_input(term)) ++uses[operand];
      }
    }
    std::erase_if(inputs_, [&](const Port& input) { return uses[input.term] == 0; });

    // Register i is term i's. Those for copies into outputs follow.
    registers_.resize(terms.size());
    std::vector<float*> free;
    const auto room = [&] {
      if (free.empty()) return workspace.temporary(block_);
      float* const last = free.back();
      free.pop_back();
      return last;
    };
    std::vector<bool> is_in_room(terms.size());
    for (const Port& input : inputs_) {
      if (!input.blocks.empty()) registers_[input.term].data = room();
    }
    for (int term = 0; term < std::ssize(terms); ++term) {
      if (uses[term] == 0 || is_input(term)) continue;
      if (terms[term].of[0] < 0) {
        registers_[term] = {pattern_of(numbers.contains(term) ? numbers.at(term)
                                                              : in_every_lane(static_cast<float>(terms[term].number))),
                            0};
        continue;
      }
      cpu::Instruction& instruction = instructions_.emplace_back(terms[term].kind, term, terms[term].of);
      for (int& operand : instruction.of) {
        if (operand < 0) {
          operand = instruction.of[0];
        } else if (--uses[operand] == 0 && is_in_room[operand]) {
          free.push_back(registers_[operand].data);
        }
      }
      const auto is_set_here = [&](const Port& output) { return output.term == term && output.blocks.empty(); };
      is_in_room[term] = std::ranges::none_of(outputs_, is_set_here);
      if (is_in_room[term]) registers_[term].data = room();
    }
    std::vector<bool> is_taken(terms.size());
    for (Port& output : outputs_) {
      const int term = output.term;
      const bool is_computed = terms[term].of[0] >= 0 && !is_input(term);
      if (output.blocks.empty() ? is_computed && !is_taken[term] : registers_[term].step == 1) {
        is_taken[term] = is_taken[term] || output.blocks.empty();
        continue;
      }
      output.term = static_cast<int>(registers_.size());
      registers_.push_back({output.blocks.empty() ? nullptr : room()});
      instructions_.push_back({Term::kDetach, output.term, {term, term, term}});
    }
  }

  void run(int64_t count) {
    for (int64_t first = 0; first < count; first += block_) {
      for (const Port& input : inputs_) {
        float*& data = registers_[input.term].data;
        input.blocks.empty() ? void(data = after(input.vectors, first))
                             : cpu::gather(simd_, input.blocks[first / block_], input.vectors, data);
      }
      for (const Port& output : outputs_) {
        if (output.blocks.empty()) registers_[output.term].data = after(output.vectors, first);
      }
      cpu::evaluate(instructions_, registers_.data(), std::min(block_, count - first) * simd_.lanes());
      for (const Port& output : outputs_) {
        if (!output.blocks.empty())
          cpu::gather_backward(simd_, output.blocks[first / block_], registers_[output.term].data, output.vectors);
      }
    }
  }

 private:
  float* pattern_of(const cpu::PerLane<float>& by_lane) {
    cpu::PerLane<float>& pattern = patterns_.emplace_back();
    for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = by_lane[i % simd_.lanes()];
    return pattern.data();
  }

  int64_t block_;
  std::vector<Port> inputs_, outputs_;
  std::vector<cpu::Register> registers_;
  std::vector<cpu::Instruction> instructions_;
  std::deque<cpu::PerLane<float>> patterns_;
};

// The backward pass computes again what it needs of the forward pass, which costs less than storing it.
class PointwiseOp : public LaneOp {
 public:
  PointwiseOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace), count_(workspace.value(node.results[0]).count()) {
    Expression expression = *expression_of(workspace.graph(), node);
    const ValueId y = node.results[0];
    Routine::Numbers numbers;
    std::vector<Routine::Port> inputs;
    std::vector<ValueId> ids;
    std::vector<int> terms;
    for (int term = 0; term < std::ssize(expression.terms); ++term) {
      if (expression.terms[term].kind != Term::kInput) continue;
      const auto position = static_cast<size_t>(expression.terms[term].number);
      const ValueId id = node.tensor(position);
      if (id == kNoValue) {
        cpu::PerLane<float>& by_lane = numbers[term] = per_lane(workspace.graph(), node.arguments[position]);
        std::fill(by_lane.begin() + workspace.graph().width(), by_lane.end(), by_lane[0]);  // Zeros may be slow.
        continue;
      }
      Routine::Port& input = inputs.emplace_back(term, workspace.vectors(id));
      if (workspace.value(id).count() != count_)
        input.blocks = spread(workspace.value(id).sizes, workspace.value(y).sizes, Routine::block_for(simd_));
      ids.push_back(id);
      terms.push_back(term);
    }
    const Routine::Port result{expression.result, workspace.vectors(y)};
    forward_.emplace(expression, numbers, inputs, std::vector{result}, workspace);

    float* const dy = workspace.gradient(y);
    if (!dy) return;
    const int seed = Symbol(expression, {.kind = Term::kInput, .number = -1}).index();
    const std::vector<int> gradients = differentiate(expression, seed, terms);
    std::vector<Routine::Port> outputs;
    for (size_t i = 0; i < ids.size(); ++i) {
      const bool is_whole = inputs[i].blocks.empty();
      if (gradients[i] == seed && is_whole && std::ranges::count(ids, ids[i]) == 1) {
        workspace.pass_gradient(y, ids[i]);
      } else if (float* target = workspace.gradient_target(ids[i])) {
        outputs.push_back({gradients[i], target, inputs[i].blocks});
        if (!is_whole) sums_.emplace_back(target, workspace.value(ids[i]).count());
      }
    }
    inputs.push_back({seed, dy});
    if (expression.terms[result.term].kind != Term::kInput) inputs.push_back(result);
    if (!outputs.empty()) backward_.emplace(expression, numbers, std::move(inputs), std::move(outputs), workspace);
  }

  void forward(const Frame& /*frame*/) override { forward_->run(count_); }
  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    for (const auto& [vectors, count] : sums_) clear(vectors, count);
    if (backward_) backward_->run(count_);
  }

 private:
  int64_t count_;
  std::optional<Routine> forward_, backward_;
  std::vector<std::pair<float*, int64_t>> sums_;  // The gradients of inputs that broadcast.
};

bool is_pointwise(const FusedGraph& graph, const Node& node) {
  return node.as<op::Pointwise>() || node.as<op::Activation>() || (node.as<op::Cast>() && expression_of(graph, node));
}

}  // namespace

const Family kPointwise{is_pointwise, make<PointwiseOp>};

}  // namespace hfta::fused::lanes
