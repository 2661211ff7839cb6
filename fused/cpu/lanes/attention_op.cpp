#include <cmath>

#include "fused/cpu/kernels/loss.h"
#include "fused/cpu/kernels/product.h"
#include "fused/cpu/lanes/heads.h"
#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused::lanes {
namespace {

using Attention = op::Attention;

// Causal attention skips the blocks of this many queries and keys that lie above the diagonal.
constexpr int64_t kCausalBlock = 8;

bool is_attention(const FusedGraph& graph, const Node& node) {
  if (!node.as<Attention>()) return false;
  const auto sizes = [&](size_t place) { return at::IntArrayRef(graph.values[node.tensor(place)].sizes); };
  const auto leading = [](at::IntArrayRef all) { return all.slice(0, all.size() - 2); };
  const at::IntArrayRef heads = leading(graph.values[node.results[0]].sizes), of_keys = leading(sizes(Attention::kKey));
  if (leading(sizes(Attention::kQuery)) != heads || leading(sizes(Attention::kValue)) != of_keys) return false;
  const size_t rows = std::max<size_t>(1, heads.size()) - 1;  // Neighbouring heads of a row may share their keys.
  if (of_keys.size() != heads.size() || of_keys.slice(0, rows) != heads.slice(0, rows)) return false;
  const ValueId mask = node.tensor(Attention::kMask);
  return mask == kNoValue ||
         (!graph.values[mask].needs_gradient && !node.as<Attention>()->is_causal && !sizes(Attention::kMask).empty() &&
          sizes(Attention::kMask).back() == sizes(Attention::kKey)[sizes(Attention::kKey).size() - 2]);
}

class AttentionOp : public LaneOp {
 public:
  AttentionOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        causal_(node.as<Attention>()->is_causal),
        operands_(find_heads(node, workspace)),
        y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])) {
    const auto from_end = [&](size_t place, size_t axis) {
      return workspace.value(node.tensor(place)).sizes.rbegin()[static_cast<ptrdiff_t>(axis)];
    };
    queries_ = from_end(Attention::kQuery, 1);
    keys_ = from_end(Attention::kKey, 1);
    key_size_ = from_end(Attention::kKey, 0);
    value_size_ = from_end(Attention::kValue, 0);
    heads_ = std::ssize(operands_[Attention::kQuery].starts);
    scale_ = node.as<Attention>()->has_scale ? per_lane(workspace.graph(), node.arguments[Attention::kScale])
                                             : in_every_lane(static_cast<float>(1 / std::sqrt(key_size_)));
    group_ = heads_ / std::ssize(operands_[Attention::kKey].starts);
    scores_ = workspace.temporary(queries_ * keys_);
    if (group_ > 1) part_ = workspace.temporary(keys_ * std::max(key_size_, value_size_));
    if (dy_) shares_ = workspace.scratch(heads_ * queries_ * keys_);

    if (node.tensor(Attention::kMask) == kNoValue) return;
    const Value& mask = workspace.value(node.tensor(Attention::kMask));
    std::vector<int64_t> sizes = workspace.value(node.results[0]).sizes;
    sizes.back() = keys_;
    mask_ = *heads_at(numbered(mask.sizes).expand(sizes));
    mask_.values = workspace.vectors(node.tensor(Attention::kMask));
    mask_is_boolean_ = mask.dtype == at::kBool;
  }

  void forward(const Frame& /*frame*/) override {
    for (int64_t head = 0; head < heads_; ++head) {
      float* shares = shares_ ? after(shares_, head * queries_ * keys_) : scores_;
      compare(values(Attention::kQuery, head), values(Attention::kKey, head), key_size_, shares);
      for_each_query([&](int64_t query, int64_t seen) {
        float* row = after(shares, query * keys_);
        const float* mask = mask_.values ? after(mask_.values, mask_.starts[head] + query * mask_.row_stride) : nullptr;
        if (mask && !mask_is_boolean_) {
          cpu::combine(simd_, scale_, row, in_every_lane(1), mask, row, seen);
        } else {
          cpu::combine(simd_, scale_, row, {}, nullptr, row, seen);
          if (mask) cpu::fill_masked(simd_, row, mask, false, in_every_lane(-INFINITY), row, seen);
        }
        cpu::softmax(simd_, cpu::Softmax::kAttention, seen, 1, row, row);
        clear(after(row, seen), keys_ - seen);
      });
      mix_keys(shares, values(Attention::kValue, head), value_size_,
               {after(y_, head * queries_ * value_size_), value_size_, 1});
    }
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    for (int64_t head = 0; head < heads_; ++head) {
      const float* shares = after(shares_, head * queries_ * keys_);
      const Input dy{after(dy_, head * queries_ * value_size_), value_size_, 1};
      add_to_keys(Attention::kValue, head, shares, dy, value_size_);
      compare(dy, values(Attention::kValue, head), value_size_, scores_);
      for_each_query([&](int64_t query, int64_t seen) {
        float* row = after(scores_, query * keys_);
        cpu::softmax_backward(simd_, cpu::Softmax::kAttention, seen, 1, after(shares, query * keys_), row, row);
        cpu::combine(simd_, scale_, row, {}, nullptr, row, seen);
        clear(after(row, seen), keys_ - seen);
      });
      mix_keys(scores_, values(Attention::kKey, head), key_size_, gradient(Attention::kQuery, head));
      add_to_keys(Attention::kKey, head, scores_, values(Attention::kQuery, head), key_size_);
    }
  }

 private:
  using Input = cpu::Matrix<const float>;
  using Output = cpu::Matrix<float>;

  [[nodiscard]] Input values(size_t place, int64_t head) const {
    const Heads& heads = operands_[place];
    return {after(heads.values, heads.starts[place == Attention::kQuery ? head : head / group_]), heads.row_stride, 1};
  }
  [[nodiscard]] Output gradient(size_t place, int64_t head) const {
    const Heads& heads = operands_[place];
    return {after(heads.gradient, heads.starts[place == Attention::kQuery ? head : head / group_]), heads.row_stride,
            1};
  }
  template <typename Float>
  [[nodiscard]] cpu::Matrix<Float> from_row(cpu::Matrix<Float> matrix, int64_t row) const {
    matrix.data = after(matrix.data, row * matrix.row_stride);
    return matrix;
  }

  // How many keys the queries before `end` see.
  [[nodiscard]] int64_t seen_before(int64_t end) const { return causal_ ? std::min(end, keys_) : keys_; }
  template <typename Visit>
  void for_each_block(int64_t count, const Visit& visit) const {
    cpu::for_each_part(count, causal_ ? kCausalBlock : count, visit);
  }
  template <typename Visit>
  void for_each_query(const Visit& visit) const {
    for (int64_t query = 0; query < queries_; ++query) visit(query, seen_before(query + 1));
  }

  // table[query, key] is the product of a row of each.
  void compare(Input by_query, Input by_key, int64_t size, float* table) const {
    for_each_block(queries_, [&](cpu::Range block) {
      cpu::multiply(simd_, {.rows = block.count,
                            .columns = seen_before(block.first + block.count),
                            .depth = size,
                            .left = from_row(by_query, block.first),
                            .right = by_key,
                            .out = from_row(Output{table, keys_, 1}, block.first)});
    });
  }

  // out[query] is the sum over the keys of table[query, key] by_key[key].
  void mix_keys(const float* table, Input by_key, int64_t size, Output out) const {
    if (!out.data) return;
    for_each_block(queries_, [&](cpu::Range block) {
      cpu::multiply(simd_, {.rows = block.count,
                            .columns = size,
                            .depth = seen_before(block.first + block.count),
                            .left = from_row(Input{table, keys_, 1}, block.first),
                            .right = by_key.transposed(),
                            .out = from_row(out, block.first)});
    });
  }

  // out[key] is the sum over the queries of table[query, key] by_query[query].
  void mix_queries(const float* table, Input by_query, int64_t size, Output out) const {
    if (!out.data) return;
    for_each_block(keys_, [&](cpu::Range block) {
      const int64_t first = causal_ ? std::min(block.first, queries_ - 1) : 0;  // The first that may see these keys.
      cpu::multiply(simd_, {.rows = block.count,
                            .columns = size,
                            .depth = queries_ - first,
                            .left = {after(table, first * keys_ + block.first), 1, keys_},
                            .right = from_row(by_query, first).transposed(),
                            .out = from_row(out, block.first)});
    });
  }

  // A head's part of the gradient of the keys or the values. The first of those that share them sets it.
  void add_to_keys(size_t place, int64_t head, const float* table, Input by_query, int64_t size) const {
    const Output sum = gradient(place, head);
    if (head % group_ == 0 || !sum.data) return mix_queries(table, by_query, size, sum);
    mix_queries(table, by_query, size, {part_, size, 1});
    for (int64_t key = 0; key < keys_; ++key) cpu::add(simd_, after(part_, key * size), from_row(sum, key).data, size);
  }

  bool causal_;
  std::array<Heads, 3> operands_;
  float* y_;
  const float* dy_;
  int64_t heads_ = 0, queries_ = 0, keys_ = 0, key_size_ = 0, value_size_ = 0;
  int64_t group_ = 1;  // Of heads that share their keys and values.
  float* part_ = nullptr;
  cpu::PerLane<float> scale_{};
  Heads mask_;
  bool mask_is_boolean_ = false;
  float* scores_ = nullptr;  // One head's [queries, keys].
  float* shares_ = nullptr;  // Every head's softmax, if there is a backward pass.
};

class SoftmaxOp : public LaneOp {
 public:
  SoftmaxOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        kind_(node.as<op::Softmax>()->is_logarithm ? cpu::Softmax::kLogarithm : cpu::Softmax::kPlain),
        at_(node, workspace) {
    const std::vector<int64_t>& sizes = workspace.value(node.tensor(0)).sizes;
    const int64_t axis = node.as<op::Softmax>()->axis;
    count_ = sizes[axis];
    stride_ = c10::numelements_from_dim(static_cast<int>(axis) + 1, sizes);
  }

  void forward(const Frame& /*frame*/) override {
    for_each_line([&](int64_t at) { cpu::softmax(simd_, kind_, count_, stride_, after(at_.x, at), after(at_.y, at)); });
  }
  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (!at_.dx) return;
    for_each_line([&](int64_t at) {
      cpu::softmax_backward(simd_, kind_, count_, stride_, after(at_.y, at), after(at_.dy, at), after(at_.dx, at));
    });
  }

 private:
  template <typename Visit>
  void for_each_line(const Visit& visit) const {
    for (int64_t outer = 0; outer < at_.count; outer += count_ * stride_) {
      for (int64_t inner = 0; inner < stride_; ++inner) visit(outer + inner);
    }
  }

  cpu::Softmax kind_;
  Buffers at_;
  int64_t count_ = 0;
  int64_t stride_ = 0;
};

}  // namespace

const Family kAttention{is_attention, make<AttentionOp>};
const Family kSoftmax{is<op::Softmax>, make<SoftmaxOp>};

}  // namespace hfta::fused::lanes
