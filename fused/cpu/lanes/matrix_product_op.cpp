#include "fused/cpu/kernels/product.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

bool is_matrix_product(const FusedGraph& graph, const Node& node) {
  if (!node.as<op::MatrixProduct>()) return false;
  const at::IntArrayRef a = graph.values[node.tensor(0)].sizes, b = graph.values[node.tensor(1)].sizes;
  if (a.size() < 2 || b.size() < 2) return false;
  return b.size() == 2 || a.slice(0, a.size() - 2) == b.slice(0, b.size() - 2);
}

// y[rows, columns] = a[rows, depth] times b[depth, columns], for each of a stack of pairs.
class MatrixProductOp : public LaneOp {
 public:
  MatrixProductOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        at_(node, workspace),
        b_(workspace.vectors(node.tensor(1))),
        db_(workspace.gradient_target(node.tensor(1))),
        depth_(workspace.value(node.tensor(0)).sizes.back()),
        columns_(workspace.value(node.tensor(1)).sizes.back()),
        pairs_(workspace.value(node.tensor(1)).count() / (depth_ * columns_)),
        rows_(at_.count / (pairs_ * depth_)) {}

  void forward(const Frame& /*frame*/) override {
    for (int64_t i = 0; i < pairs_; ++i) {
      cpu::multiply(simd_,
                    {rows_, columns_, depth_, like_a(at_.x, i), like_b(b_, i).transposed(), false, like_y(at_.y, i)});
    }
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    for (int64_t i = 0; i < pairs_; ++i) {
      const cpu::Matrix dy = like_y(at_.dy, i);
      if (at_.dx) cpu::multiply(simd_, {rows_, depth_, columns_, dy, like_b(b_, i), false, like_a(at_.dx, i)});
      if (db_)
        cpu::multiply(simd_,
                      {depth_, columns_, rows_, like_a(at_.x, i).transposed(), dy.transposed(), false, like_b(db_, i)});
    }
  }

 private:
  template <typename Float>
  [[nodiscard]] cpu::Matrix<Float> like_a(Float* stack, int64_t i) const {
    return {after(stack, i * rows_ * depth_), depth_, 1};
  }
  template <typename Float>
  [[nodiscard]] cpu::Matrix<Float> like_b(Float* stack, int64_t i) const {
    return {after(stack, i * depth_ * columns_), columns_, 1};
  }
  template <typename Float>
  [[nodiscard]] cpu::Matrix<Float> like_y(Float* stack, int64_t i) const {
    return {after(stack, i * rows_ * columns_), columns_, 1};
  }

  Buffers at_;  // Its x is a.
  const float* b_;
  float* db_;
  int64_t depth_, columns_, pairs_, rows_;
};

}  // namespace

const Family kMatrixProduct{is_matrix_product, make<MatrixProductOp>};

}  // namespace hfta::fused::lanes
