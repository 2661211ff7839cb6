#include "fused/cpu/lanes/convolution.h"
#include "fused/cpu/lanes/sliding.h"

namespace hfta::fused::lanes {
namespace {

bool is_pool(const FusedGraph& graph, const Node& node) { return pooling_of(graph, node).has_value(); }

// It takes its chunks from a convolution just before it, or else from a source.
class PoolOp : public LaneOp, ChunkSink {
 public:
  PoolOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        pooling_(*pooling_of(workspace.graph(), node)),
        y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])) {
    const Value& x = workspace.value(node.tensor(0));
    const int64_t planes = x.count() / pooling_.windows.inputs;
    const bool keeps_rows = !x.sizes.empty() && pooling_.windows.inputs < x.count();
    const int64_t rows = keeps_rows ? x.sizes[0] : 1;
    planes_per_row_ = planes / rows;
    outputs_per_row_ = workspace.value(node.results[0]).count() / rows;
    if (dy_ && pooling_.kind == Kind::kFirstLargest) winners_ = workspace.scratch(rows * outputs_per_row_);

    // A ReLU before a maximum can as well follow it, on fewer numbers.
    const Node* producer = keeps_rows && pooling_.kind != Kind::kAllLargest ? workspace.producer(node) : nullptr;
    convolution_ = Convolution::absorb(producer, /*takes_relu=*/pooling_.kind != Kind::kSum, workspace);
    if (convolution_) {
      rectify_ = producer->ends_in_relu();
      chunk_ = workspace.temporary(convolution_->chunks().most * x.count() / rows);
    } else {
      chunks_ = Chunks::of(simd_, rows, x.count() / rows);
      source_ = make_source(node, chunks_, workspace);
    }
  }

  void forward(const Frame& frame) override {
    if (convolution_) return convolution_->forward(frame, *this);
    chunks_.for_each([&](cpu::Range rows) { pool(rows, source_->values(frame, rows)); });
  }

  void backward(const Frame& frame, VectorOptimizer* /*optimizer*/) override {
    if (convolution_) return convolution_->backward(frame, *this);
    chunks_.for_each([&](cpu::Range rows) {
      float* dx = source_->gradient_room(rows);
      if (!dx) return;
      unpool(rows, pooling_.kind == Kind::kAllLargest ? source_->values(frame, rows) : nullptr, dx);
      source_->gradient_filled(rows);
    });
  }

 private:
  using Kind = Pooling::Kind;

  void pool(cpu::Range rows, const float* x) const {
    const int64_t planes = rows.count * planes_per_row_, start = rows.first * outputs_per_row_;
    if (pooling_.kind == Kind::kSum) return cpu::sum_pool(simd_, pooling_.windows, planes, x, after(y_, start));
    cpu::max_pool(simd_, pooling_.windows, planes, rectify_, x, after(y_, start), after(winners_, start));
  }

  void unpool(cpu::Range rows, const float* x, float* dx) const {
    const int64_t planes = rows.count * planes_per_row_, start = rows.first * outputs_per_row_;
    const float* dy = after(dy_, start);
    switch (pooling_.kind) {
      case Kind::kSum:
        return cpu::sum_pool_backward(simd_, pooling_.windows, planes, dy, dx);
      case Kind::kFirstLargest:
        return cpu::max_pool_backward(simd_, pooling_.windows, planes, after(winners_, start), dy, dx);
      case Kind::kAllLargest:
        return cpu::share_among_largest(simd_, pooling_.windows, planes, x, after(y_, start), dy, dx);
    }
  }

  float* room(cpu::Range /*rows*/) override { return chunk_; }
  void filled(cpu::Range rows) override { pool(rows, chunk_); }
  const float* gradient(cpu::Range rows) override {
    unpool(rows, nullptr, chunk_);
    return chunk_;
  }

  Pooling pooling_;
  float* y_;
  const float* dy_;
  float* winners_ = nullptr;
  int64_t planes_per_row_ = 0;
  int64_t outputs_per_row_ = 0;

  std::unique_ptr<Convolution> convolution_;
  bool rectify_ = false;
  float* chunk_ = nullptr;

  std::unique_ptr<ChunkSource> source_;
  Chunks chunks_;
};

}  // namespace

const Family kPool{is_pool, make<PoolOp>};

}  // namespace hfta::fused::lanes
