#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "fused/core/divide_up.h"
#include "fused/cpu/kernels/team.h"

// The kernels in this folder work on *vectors*: one float from each trial of a pack, side by side in memory. Counts
// and strides are in vectors. No lane's result depends on another lane, or on which
// lane it is. Nothing here includes LibTorch, because Highway compiles a kernel file once per instruction set.
namespace hfta::fused::cpu {

inline constexpr int64_t kMostLanes = 16;

// The instruction set that a kernel runs on. All the vectors of one array have the same.
class Simd {
 public:
  // The narrowest whose vector holds this many trials, or else the widest. Only a processor with AVX-512 has a choice,
  // since its kernels and those for AVX2 give the same bits.
  explicit Simd(int64_t trials = kMostLanes);

  // One lane, for a trial that trains alone: see single.h.
  [[nodiscard]] static Simd single() { return Simd(Lanes{1}); }

  // The same, with threads that may share a kernel. The team must outlive it.
  [[nodiscard]] Simd with(Team* team) const {
    Simd simd = *this;
    simd.team_ = team;
    return simd;
  }
  [[nodiscard]] Team* team() const { return team_; }

  // The floats in a vector: 16 with AVX-512, 8 with AVX2, otherwise 4.
  [[nodiscard]] int64_t lanes() const { return lanes_; }

 private:
  enum Lanes : int64_t {};
  explicit Simd(Lanes lanes) : lanes_(lanes) {}

  int64_t lanes_;
  Team* team_ = nullptr;
};

// One setting per trial. Entries past the last lane are not read.
template <typename T>
using PerLane = std::array<T, kMostLanes>;

// Consecutive rows of a batch, say.
struct Range {
  int64_t first = 0;
  int64_t count = 0;
};

// Calls `visit` with the ranges, of at most `most` each, that make up the first `count`.
template <typename Visit>
void for_each_part(int64_t count, int64_t most, const Visit& visit) {
  for (int64_t first = 0; first < count; first += most) visit(Range{first, std::min(most, count - first)});
}

// Calls `visit` with ranges that make up the first `count`, on as many of the team's threads as have enough to do. All
// but the last are multiples of `unit`. `work` is that of the whole, in multiply-adds of single floats.
template <typename Visit>
void share_out(Simd simd, int64_t count, int64_t unit, int64_t work, const Visit& visit) {
  constexpr int64_t kLeastWork = 1 << 19;  // About ten microseconds.
  const int64_t units = divide_up(count, unit);
  const int64_t parts = simd.team() ? std::min({simd.team()->size(), units, work / kLeastWork}) : 1;
  if (parts <= 1) return visit(Range{0, count});
  simd.team()->run(parts, [&](int64_t part) {
    const int64_t first = units * part / parts * unit;
    visit(Range{first, std::min(count, units * (part + 1) / parts * unit) - first});
  });
}

// While one exists, this thread treats denormal floats as zero. Adam's moments decay into them, and some processors
// take a hundred times longer over each.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t saved_;
};

// to[i] += from[i]
void add(Simd simd, const float* from, float* to, int64_t count);

// sums[c] is the sum of column c of a [rows, columns] matrix.
void sum_rows(Simd simd, const float* matrix, int64_t rows, int64_t columns, float* sums);

// Adds the squares of `count` vectors to `sums`.
void add_squares(Simd simd, const float* values, int64_t count, PerLane<double>& sums);

}  // namespace hfta::fused::cpu
