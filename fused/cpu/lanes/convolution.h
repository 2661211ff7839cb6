#pragma once

#include <memory>
#include <vector>

#include "fused/cpu/kernels/contraction.h"
#include "fused/cpu/lanes/chunks.h"
#include "fused/cpu/lanes/sliding.h"

namespace hfta::fused::lanes {

// A convolution over any number of axes, grouped, strided, dilated or transposed, with no copy of its windows and no
// work on its padding. The operator that owns it is its sink.
class Convolution : OnVectors {
 public:
  // Null unless `node` is a convolution, which is then absorbed. If the caller `takes_relu`, it applies any epilogue.
  [[nodiscard]] static std::unique_ptr<Convolution> absorb(const Node* node, bool takes_relu, Workspace& workspace);
  Convolution(const Node& node, Workspace& workspace);

  [[nodiscard]] const Chunks& chunks() const { return chunks_; }

  void forward(const Frame& frame, ChunkSink& sink) const;
  void backward(const Frame& frame, ChunkSink& sink) const;

 private:
  // The input or the result.
  struct Side {
    int64_t channels = 0;       // In a group.
    int64_t places = 0;         // In a channel.
    int64_t weight_stride = 0;  // From one of these channels to the next.
  };
  // The places of one side that meet the other through the same taps, so that they have the same terms.
  struct Region {
    std::vector<cpu::Offsets> columns;  // For a whole chunk, row after row.
    std::vector<cpu::Offsets> terms;
    std::vector<cpu::Offsets> terms_in_lanes;  // For `weights_in_lanes`.
    int64_t columns_per_row = 0;

    [[nodiscard]] std::span<const cpu::Offsets> columns_of(int64_t rows) const {
      return std::span(columns).first(rows * columns_per_row);
    }
  };

  [[nodiscard]] bool is_depthwise() const { return input_.channels == 1 && result_.channels == 1; }
  // A single trial's depthwise convolution runs as a pack's would, with its groups copied into the lanes.
  [[nodiscard]] bool has_groups_in_lanes() const { return is_depthwise() && simd_.lanes() == 1; }
  [[nodiscard]] std::vector<Region> regions_of(const Sliding& sliding, const Side& from, const Side& to) const;
  // A single trial's weights for one group, as [vectors of `to` channels, `from` channels, taps] vectors.
  [[nodiscard]] std::unique_ptr<float[]> weights_in_lanes(const float* weight, const Side& from, const Side& to) const;
  void convolve(std::span<const Region> regions, int64_t rows, const Side& from_side, const float* from,
                const Side& to_side, float* to, const float* bias) const;
  void add_weight_gradient(int64_t rows, const float* x, const float* dy) const;

  int64_t groups_ = 0;
  cpu::Simd kernel_simd_;  // These two are the operator's own, unless it has its groups in the lanes.
  int64_t kernel_groups_ = 0;
  int64_t weights_per_group_ = 0;
  int64_t taps_ = 0;
  Side input_, result_;
  Chunks chunks_;
  std::vector<Region> to_result_, to_input_;
  std::unique_ptr<ChunkSource> source_;
  const float* weight_;
  const float* bias_;
  float* weight_gradient_ = nullptr;
  float* bias_gradient_ = nullptr;
};

}  // namespace hfta::fused::lanes
