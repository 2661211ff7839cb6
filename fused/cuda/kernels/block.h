#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "fused/core/divide_up.h"
#include "fused/core/portable.h"

// A kernel is written once, for a *block* of threads. nvcc compiles it for a GPU, and the C++ compiler makes it a loop
// over the threads, so every test of a kernel also runs without a GPU. Nothing in this folder includes LibTorch.
//
// A kernel is a plain struct, passed by value, with:
//   static constexpr int kThreads;      a multiple of 32
//   struct Shared;                      the block's shared memory, which starts undefined
//   int64_t blocks() const;
//   HFTA_DEVICE void run(Block<kThreads> block, Shared& shared) const;
// All threads take the same path through `run`, and part ways only inside `Block::each`.

namespace hfta::fused::cuda {

inline constexpr int kWarp = 32;
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Divides numbers from 0 to 2^31 by multiplying (Granlund and Montgomery, 1994), since a GPU has no integer division.
class Divisor {
 public:
  Divisor(int64_t divisor = 1) : divisor_(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
    factor_ = static_cast<uint32_t>((((int64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  struct Result {
    int quotient, rest;
  };
  [[nodiscard]] HFTA_DEVICE Result divide(int number) const {
    const auto bits = static_cast<uint32_t>(number);
    const auto quotient = static_cast<int>((static_cast<uint32_t>(uint64_t{bits} * factor_ >> 32) + bits) >> shift_);
    return {quotient, number - quotient * divisor_};
  }

 private:
  int divisor_;
  int shift_ = 0;
  uint32_t factor_;
};

// Neighbours that one instruction loads.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

// One value per thread that lasts from one `each` to the next: on a GPU, registers. A thread uses only its own.
template <typename T, int kThreads>
class Own {
 public:
#ifdef __CUDACC__
  HFTA_DEVICE T& operator[](int /*thread*/) { return value_; }

 private:
  T value_{};
#else
  T& operator[](int thread) { return values_[thread]; }

 private:
  std::array<T, kThreads> values_{};
#endif
};

template <int kThreads>
struct Block {
  static_assert(kThreads % kWarp == 0);

  int index = 0;

  // Calls work(thread) for every thread, and waits for all. No thread may read what another writes in the same call.
  template <typename Work>
  HFTA_DEVICE void each(const Work& work) const {
#ifdef __CUDACC__
    work(static_cast<int>(threadIdx.x));
    __syncthreads();
#else
    for (int thread = 0; thread < kThreads; ++thread) work(thread);
#endif
  }

  // Gives every thread the result of joining the values of its team: those with the same thread / kTeam.
  template <int kTeam, typename T, typename Pair>
  HFTA_DEVICE void join(Own<T, kThreads>& values, const Pair& pair) const {
    static_assert(kWarp % kTeam == 0);
    HFTA_UNROLL
    for (int distance = kTeam / 2; distance > 0; distance /= 2) {
#ifdef __CUDACC__
      values[0] = pair(values[0], __shfl_xor_sync(~0U, values[0], distance));
#else
      Own<T, kThreads> before = values;
      each([&](int thread) { values[thread] = pair(before[thread], before[thread ^ distance]); });
#endif
    }
  }

  template <int kTeam, typename T>
  HFTA_DEVICE void add(Own<T, kThreads>& values) const {
    join<kTeam>(values, [](T a, T b) { return a + b; });
  }

  // The sum of term(thread) over the block. `room` is in shared memory, and is used for one sum only.
  template <typename T, typename Term>
  [[nodiscard]] HFTA_DEVICE T sum(T (&room)[kThreads / kWarp], const Term& term) const {
    Own<T, kThreads> values;
    each([&](int thread) { values[thread] = term(thread); });
    add<kWarp>(values);
    each([&](int thread) {
      if (thread % kWarp == 0) room[thread / kWarp] = values[thread];
    });
    T total = 0;
    for (const T part : room) total += part;
    return total;
  }
};

// The kernel that calls body(i) for i from 0 to `count`, a thread each.
template <typename Body>
struct ForEach {
  static constexpr int kThreads = 256;
  struct Shared {};

  int64_t count;
  Body body;

  [[nodiscard]] int64_t blocks() const { return divide_up(count, kThreads); }
  HFTA_DEVICE void run(Block<kThreads> block, Shared& /*shared*/) const {
    block.each([&](int thread) {
      const int64_t i = int64_t{block.index} * kThreads + thread;
      if (i < count) body(i);
    });
  }
};

}  // namespace hfta::fused::cuda
