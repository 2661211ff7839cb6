#include <map>

#include "fused/cpu/lanes/operators.h"
#include "fused/cpu/lanes/views.h"

namespace hfta::fused::lanes {
namespace {

bool is_view(const FusedGraph& /*graph*/, const Node& node) { return keeps_order(node) || rearranges(node); }

// Copies from each input to each result that is used.
class RearrangeOp : public LaneOp {
 public:
  RearrangeOp(const Node& node, Workspace& workspace) {
    std::map<ValueId, int64_t> firsts;  // The inputs are numbered one after another.
    int64_t total = 0;
    for (const ValueId id : node.inputs()) {
      if (firsts.try_emplace(id, total).second) total += workspace.value(id).count();
    }
    const std::vector<at::Tensor> results = rearranged(
        workspace.graph(), node, [&](ValueId id) { return numbered(workspace.value(id).sizes, firsts[id]); });
    for (const auto& [id, first] : firsts) {
      Source& source =
          sources_.emplace_back(workspace.vectors(id), workspace.gradient_target(id), workspace.value(id).count());
      for (size_t i = 0; i < results.size(); ++i) {
        const ValueId result = node.results[i];
        if (!workspace.is_stored(result)) continue;
        source.copies.push_back(
            {stretches_of(results[i], first, source.count), workspace.vectors(result), workspace.gradient(result)});
      }
    }
  }

  void forward(const Frame& /*frame*/) override {
    for (const Source& source : sources_) {
      for (const Copy& copy : source.copies) cpu::gather(copy.stretches, source.x, copy.y);
    }
  }

  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) override {
    for (const Source& source : sources_) {
      clear(source.dx, source.count);
      for (const Copy& copy : source.copies) {
        if (source.dx && copy.dy) cpu::gather_backward(copy.stretches, copy.dy, source.dx);
      }
    }
  }

 private:
  struct Copy {
    std::vector<cpu::Stretch> stretches;
    float* y;
    const float* dy;
  };
  struct Source {
    const float* x;
    float* dx;
    int64_t count;
    std::vector<Copy> copies;
  };

  std::vector<Source> sources_;
};

std::unique_ptr<LaneOp> make_view(const Node& node, Workspace& workspace) {
  if (rearranges(node)) return make<RearrangeOp>(node, workspace);
  workspace.pass_gradient(node.results[0], node.tensor(0));
  return nullptr;
}

enum EmbeddingPlace : size_t { kTable, kTokens, kPaddingToken, kByFrequency };

bool is_embedding(const FusedGraph& graph, const Node& node) {
  return node.op == "aten::embedding" && !graph.is_per_trial(node.tensor(kTokens)) && node.is(kByFrequency, false) &&
         graph.values[node.tensor(kTable)].sizes.size() == 2;
}

class EmbeddingOp : public LaneOp {
 public:
  EmbeddingOp(const Node& node, Workspace& workspace)
      : at_(node, workspace),
        tokens_(node.tensor(kTokens)),
        padding_(constant(node, kPaddingToken).toInt()),
        width_(static_cast<int32_t>(workspace.value(node.tensor(kTable)).sizes[1])) {
    workspace.need_contiguous(tokens_);
    rows_.reserve(workspace.value(tokens_).count());
  }

  void forward(const Frame& frame) override {
    const at::Tensor tokens = frame.values[tokens_].to(at::kLong);
    const int64_t words = at_.count / width_;
    rows_.clear();
    for (const int64_t token : std::span(tokens.const_data_ptr<int64_t>(), tokens.numel())) {
      TORCH_CHECK_INDEX(token >= 0 && token < words, "the token ", token, " is out of range for an embedding of ",
                        words);
      rows_.push_back({.to = static_cast<int32_t>(rows_.size()) * width_,
                       .from = static_cast<int32_t>(token) * width_,
                       .count = width_});
    }
    cpu::gather(rows_, at_.x, at_.y);
  }

  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) override {
    if (!at_.dx) return;
    std::erase_if(rows_, [&](const cpu::Stretch& row) { return row.from == padding_ * width_; });
    clear(at_.dx, at_.count);
    cpu::gather_backward(rows_, at_.dy, at_.dx);
  }

 private:
  Buffers at_;
  ValueId tokens_;
  int64_t padding_;
  int32_t width_;
  std::vector<cpu::Stretch> rows_;  // Of the pass in progress.
};

}  // namespace

const Family kView{is_view, make_view};
const Family kEmbedding{is_embedding, make<EmbeddingOp>};

}  // namespace hfta::fused::lanes
