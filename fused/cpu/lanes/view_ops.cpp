#include <map>

#include "fused/cpu/lanes/operators.h"
#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused::lanes {
namespace {

bool is_view(const FusedGraph& /*graph*/, const Node& node) {
  return node.as<op::Reshape>() || node.as<op::Rearrange>();
}

// Copies from each input to each result that is used.
class RearrangeOp : public LaneOp {
 public:
  RearrangeOp(const Node& node, Workspace& workspace) : LaneOp(workspace) {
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
            {copy_runs_of(results[i], first, source.count), workspace.vectors(result), workspace.gradient(result)});
      }
    }
  }

  void forward(const Frame& /*frame*/) override {
    for (const Source& source : sources_) {
      for (const Copy& copy : source.copies) cpu::gather(simd_, copy.runs, source.x, copy.y);
    }
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    for (const Source& source : sources_) {
      clear(source.dx, source.count);
      for (const Copy& copy : source.copies) {
        if (source.dx && copy.dy) cpu::gather_backward(simd_, copy.runs, copy.dy, source.dx);
      }
    }
  }

 private:
  struct Copy {
    std::vector<cpu::CopyRun> runs;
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
  if (node.as<op::Rearrange>()) return make<RearrangeOp>(node, workspace);
  workspace.pass_gradient(node.results[0], node.tensor(0));
  return nullptr;
}

bool is_embedding(const FusedGraph& graph, const Node& node) {
  const auto* embedding = node.as<op::Embedding>();
  return embedding && !embedding->scales_by_frequency && !graph.is_per_trial(node.tensor(op::Embedding::kIndices));
}

class EmbeddingOp : public LaneOp {
 public:
  EmbeddingOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        at_(node, workspace),
        tokens_(node.tensor(op::Embedding::kIndices)),
        padding_(node.as<op::Embedding>()->padding),
        dimension_(static_cast<int32_t>(workspace.value(node.tensor(op::Embedding::kTable)).sizes[1])) {
    workspace.need_contiguous(tokens_);
    rows_.reserve(workspace.value(tokens_).count());
  }

  void forward(const Frame& frame) override {
    const at::Tensor tokens = frame.values[tokens_].to(at::kLong);
    const int64_t words = at_.count / dimension_;
    rows_.clear();
    for (const int64_t token : std::span(tokens.const_data_ptr<int64_t>(), tokens.numel())) {
      TORCH_CHECK_INDEX(token >= 0 && token < words, "the token ", token, " is out of range for an embedding of ",
                        words);
      rows_.push_back({.to = static_cast<int32_t>(rows_.size()) * dimension_,
                       .from = static_cast<int32_t>(token) * dimension_,
                       .count = dimension_});
    }
    cpu::gather(simd_, rows_, at_.x, at_.y);
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (!at_.dx) return;
    std::erase_if(rows_, [&](const cpu::CopyRun& row) { return row.from == padding_ * dimension_; });
    clear(at_.dx, at_.count);
    cpu::gather_backward(simd_, rows_, at_.dy, at_.dx);
  }

 private:
  Buffers at_;
  ValueId tokens_;
  int64_t padding_;
  int32_t dimension_;
  std::vector<cpu::CopyRun> rows_;  // Of the pass in progress.
};

}  // namespace

const Family kView{is_view, make_view};
const Family kEmbedding{is_embedding, make<EmbeddingOp>};

}  // namespace hfta::fused::lanes
