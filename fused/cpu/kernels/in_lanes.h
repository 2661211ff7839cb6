#pragma once

#include <algorithm>
#include <memory>

#include "fused/core/divide_up.h"
#include "fused/cpu/kernels/single.h"

namespace hfta::fused::cpu::single {

// A stack of matrices, each [rows, count].
struct Shape {
  int64_t rows = 0;
  int64_t count = 0;
  int64_t matrices = 1;

  // Of as many rows as a vector has lanes.
  [[nodiscard]] int64_t groups() const { return divide_up(rows, Simd().lanes()); }
};

// A tensor's rows as lanes: [matrices, groups, count] vectors, with zeros in the lanes past the last row. It converts
// to those, or to null if the tensor is null. One that is an output is written back when this object ends.
class InLanes {
 public:
  enum Use { kIn = 1, kOut = 2, kInAndOut = 3 };

  InLanes(Shape shape, const float* tensor) : InLanes(shape, const_cast<float*>(tensor), kIn) {}
  InLanes(Shape shape, float* tensor, Use use) : shape_(shape), tensor_(tensor), use_(use) {
    if (!tensor) return;
    vectors_ = std::make_unique_for_overwrite<float[]>(shape.matrices * shape.groups() * shape.count * lanes_);
    if (use & kIn)
      for_each_group([](const Interleaving& group, float* rows, float* vectors) { to_lanes(group, rows, vectors); });
  }
  InLanes(const InLanes&) = delete;
  InLanes& operator=(const InLanes&) = delete;
  ~InLanes() {
    if (!tensor_ || !(use_ & kOut)) return;
    for_each_group([](const Interleaving& group, float* rows, float* vectors) { from_lanes(group, vectors, rows); });
  }

  operator float*() const { return vectors_.get(); }

 private:
  template <typename Move>
  void for_each_group(const Move& move) const {
    const int64_t rows = shape_.rows, count = shape_.count, padded = divide_up(rows, lanes_) * lanes_;
    for (int64_t matrix = 0; matrix < shape_.matrices; ++matrix) {
      for (int64_t row = 0; row < rows; row += lanes_) {
        move({std::min(lanes_, rows - row), count, count, lanes_}, tensor_ + (matrix * rows + row) * count,
             vectors_.get() + (matrix * padded + row) * count);
      }
    }
  }

  Shape shape_;
  float* tensor_;
  Use use_;
  int64_t lanes_ = Simd().lanes();
  std::unique_ptr<float[]> vectors_;
};

}  // namespace hfta::fused::cpu::single
