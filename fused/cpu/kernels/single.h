#pragma once

#include <cstdint>
#include <span>

#include "fused/cpu/kernels/contraction.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cpu/kernels/elementwise.h"
#include "fused/cpu/kernels/loss.h"
#include "fused/cpu/kernels/norm.h"
#include "fused/cpu/kernels/pool.h"
#include "fused/cpu/kernels/product.h"

// What the kernels of the same names run for Simd::single(). A vector is then one float, so tensors lie as they do in
// LibTorch, and the processor's vectors must be filled from one trial's own numbers.
namespace hfta::fused::cpu::single {

// single_product.cpp: vectors lie along an axis of the result.
void multiply(const Product& product);
void contract(const Contraction& contraction);

// Some rows of a matrix, as the lanes of vectors that are `vector_stride` floats apart.
struct Interleaving {
  int64_t rows = 0;  // At most a vector's lanes. The rest are zero.
  int64_t count = 0;
  int64_t row_stride = 0;
  int64_t vector_stride = 0;
};
void to_lanes(const Interleaving& shape, const float* rows, float* vectors);
void from_lanes(const Interleaving& shape, const float* vectors, float* rows);

// single_sums.cpp: vectors lie along the axis that is summed, or across it.
void softmax(Softmax kind, int64_t count, int64_t stride, const float* x, float* y);
void softmax_backward(Softmax kind, int64_t count, int64_t stride, const float* y, const float* dy, float* dx);
void cross_entropy(const CrossEntropy& loss, const float* logits, float* mean, float* slopes);
void sum_rows(const float* matrix, int64_t rows, int64_t columns, float* sums);
void add_channel_sums(const float* x, int64_t rows, int64_t channels, int64_t places, float* sums);

// single_elements.cpp: the lane kernels, with consecutive elements in their lanes.
void apply_activation(const Activation& activation, const float* x, const float* y, const float* dy, float* out,
                      int64_t count);
void add(const float* from, float* to, int64_t count);
void combine(const PerLane<float>& a, const float* x, const PerLane<float>& b, const float* z, float* y, int64_t count);
void multiply_each(const float* x, const float* z, float* y, int64_t count);
void fill_masked(const float* x, const float* mask, bool where, const PerLane<float>& value, float* y, int64_t count);
void scale(const float* values, const float* factor, float* out, int64_t count);
void drop(const Dropout& dropout, const float* x, float* y, int64_t count);
void drop_and_rectify_backward(const Dropout& dropout, const float* y, const float* dy, float* dx, int64_t count);
void broadcast(const float* numbers, float* y, int64_t count);
void gather(std::span<const CopyRun> runs, const float* x, float* y);
void gather_backward(std::span<const CopyRun> runs, const float* dy, float* dx);
void mean_distance(Distance distance, const float* predictions, const float* targets, int64_t count, float* mean,
                   float* slopes);

// single_planes.cpp: the lane kernels, with independent rows, planes or channels copied into their lanes.
void observe(const BatchNorm& norm, Range rows, const float* x);
void finalise(const BatchNorm& norm, const NormSettings& settings);
void normalise(const BatchNorm& norm, Range rows, const float* x, float* y);
void observe_gradient(const BatchNorm& norm, Range rows, const float* x, const float* dy);
void finalise_gradient(const BatchNorm& norm, float* weight_gradient, float* bias_gradient);
void normalise_backward(const BatchNorm& norm, Range rows, const float* x, const float* dy, float* dx);
void layer_norm(const LayerNorm& norm, const float* x, float* y);
void layer_norm_backward(const LayerNorm& norm, const float* x, const float* dy, float* dx);
void max_pool(const Windows& windows, int64_t planes, bool rectify, const float* x, float* y, float* winners);
void max_pool_backward(const Windows& windows, int64_t planes, const float* winners, const float* dy, float* dx);
void share_among_largest(const Windows& windows, int64_t planes, const float* x, const float* y, const float* dy,
                         float* dx);
void sum_pool(const Windows& windows, int64_t planes, const float* x, float* y);
void sum_pool_backward(const Windows& windows, int64_t planes, const float* dy, float* dx);

// A trial's setting in every lane.
template <typename T>
PerLane<T> spread(PerLane<T> settings) {
  settings.fill(settings[0]);
  return settings;
}

}  // namespace hfta::fused::cpu::single
