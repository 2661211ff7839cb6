#pragma once

#include <algorithm>
#include <cmath>

#include "fused/cuda/kernels/block.h"

// Attention over short sequences. A block keeps all of one head of one sequence in shared memory.
namespace hfta::fused::cuda {

// A tensor of shape [trials, sequences, heads, tokens, size] whose last stride is 1.
struct Heads {
  float* data;
  int64_t trial_stride, sequence_stride, head_stride, token_stride;
};

struct Attention {
  static constexpr int kThreads = 256;
  static constexpr int kRoom = 10752;
  struct Shared {
    float room[kRoom];
  };

  // Lines have odd lengths, so that a column lies in different banks.
  static constexpr int64_t room_for(int64_t tokens, int64_t size) {
    return tokens * (4 * (size | 1) + 2 * (tokens | 1));
  }

  int trials, sequences, heads, tokens, size;
  bool is_causal;
  float scale;
  Heads query, key, value;
  Heads result;                                     // In a backward pass, its gradient.
  Heads of_query = {}, of_key = {}, of_value = {};  // Given for a backward pass only.
  Divisor by_size = size;

  [[nodiscard]] int64_t blocks() const { return int64_t{trials} * sequences * heads; }

  HFTA_DEVICE void run(Block<kThreads> block, Shared& shared) const {
    const int head = block.index % heads, sequence = block.index / heads % sequences;
    const int trial = block.index / heads / sequences;
    const auto start_of = [&](const Heads& all) {
      return all.data + trial * all.trial_stride + sequence * all.sequence_stride + head * all.head_stride;
    };
    const auto into = [&](const Heads& all) {
      return [to = start_of(all), stride = all.token_stride](int i, int j, float sum) { to[i * stride + j] = sum; };
    };
    const int wide = size | 1, narrow = tokens | 1;
    const View q{shared.room, wide, 1}, k = q.after(tokens), v = k.after(tokens), dy = v.after(tokens);
    const View shares{dy.after(tokens).data, narrow, 1}, slopes = shares.after(tokens);
    const bool is_backward = of_query.data != nullptr;

    block.each([&](int thread) {
      for (int place = thread; place < tokens * size; place += kThreads) {
        const auto [i, j] = by_size.divide(place);
        q(i, j) = start_of(query)[i * query.token_stride + j];
        k(i, j) = start_of(key)[i * key.token_stride + j];
        v(i, j) = start_of(value)[i * value.token_stride + j];
        if (is_backward) dy(i, j) = start_of(result)[i * result.token_stride + j];
      }
    });
    block.each([&](int thread) {
      multiply(thread, 0, q, k, tokens, size, [&](int i, int j, float sum) { shares(i, j) = sum * scale; });
      if (is_backward) multiply(thread, 1, dy, v, tokens, size, [&](int i, int j, float sum) { slopes(i, j) = sum; });
    });
    for (int first = 0; first < tokens; first += kThreads / kPerLine)
      softmax(block, first, shares, slopes, is_backward);
    block.each([&](int thread) {
      if (!is_backward) return multiply(thread, 0, shares, v.transposed(), size, tokens, into(result));
      multiply(thread, 0, slopes, k.transposed(), size, tokens, into(of_query));
      multiply(thread, 1, slopes.transposed(), q.transposed(), size, tokens, into(of_key));
      multiply(thread, 2, shares.transposed(), dy.transposed(), size, tokens, into(of_value));
    });
  }

 private:
  static constexpr int kPerLine = 8;  // The threads that share a line of the softmax.

  struct View {
    float* data;
    int down, across;

    HFTA_DEVICE float& operator()(int i, int j) const { return data[i * down + j * across]; }
    [[nodiscard]] HFTA_DEVICE View transposed() const { return {data, across, down}; }
    [[nodiscard]] HFTA_DEVICE View after(int lines) const { return {&(*this)(lines, 0), down, across}; }
  };

  // Calls put(i, j, the sum over k of a(i, k) * b(j, k)) for each token i, and j up to `columns`. A thread takes 4 x 4
  // sums, so a small product needs few threads, and products with different `offset`s start at different ones.
  template <typename Put>
  HFTA_DEVICE void multiply(int thread, int offset, const View& a, const View& b, int columns, int depth,
                            const Put& put) const {
    const int across = (columns + 3) / 4, squares = across * ((tokens + 3) / 4);
    for (int square = (thread + offset * 64) % kThreads; square < squares; square += kThreads) {
      const int top = square / across * 4, left = square % across;
      float sums[4][4] = {};
      for (int step = 0; step < depth; ++step) {
        float x[4], y[4];
        HFTA_UNROLL
        for (int n = 0; n < 4; ++n) {
          x[n] = a(std::min(top + n, tokens - 1), step);
          y[n] = b(std::min(left + n * across, columns - 1), step);
        }
        HFTA_UNROLL
        for (int n = 0; n < 16; ++n) sums[n / 4][n % 4] += x[n / 4] * y[n % 4];
      }
      HFTA_UNROLL
      for (int n = 0; n < 16; ++n) {
        const int i = top + n / 4, j = left + n % 4 * across;
        if (i < tokens && j < columns) put(i, j, sums[n / 4][n % 4]);
      }
    }
  }

  // For the lines from `first`, turns scores into shares and, going back, the shares' slopes into the scores'.
  HFTA_DEVICE void softmax(Block<kThreads> block, int first, const View& shares, const View& slopes,
                           bool is_backward) const {
    const auto each_score = [&](const auto& work) {
      block.each([&](int thread) {
        const int i = first + thread / kPerLine;
        for (int j = thread % kPerLine; i < tokens && j < tokens; j += kPerLine) work(thread, i, j);
      });
    };
    Own<float, kThreads> most, total, along;
    block.each([&](int thread) { most[thread] = -kInfinity; });
    each_score([&](int thread, int i, int j) {
      if (is_causal && j > i) shares(i, j) = -kInfinity;
      most[thread] = std::fmax(most[thread], shares(i, j));
    });
    block.join<kPerLine>(most, [](float a, float b) { return std::fmax(a, b); });
    each_score([&](int thread, int i, int j) {
      total[thread] += shares(i, j) = std::exp(shares(i, j) - most[thread]);
      if (is_backward) along[thread] += shares(i, j) * slopes(i, j);
    });
    block.add<kPerLine>(total);
    block.add<kPerLine>(along);
    each_score([&](int thread, int i, int j) {
      shares(i, j) /= total[thread];
      if (is_backward) slopes(i, j) = shares(i, j) * (slopes(i, j) - along[thread] / total[thread]) * scale;
    });
  }
};

}  // namespace hfta::fused::cuda
