#include "fused/cpu/lanes/convolution.h"

#include <map>

#include "fused/cpu/kernels/elementwise.h"
#include "fused/cpu/kernels/in_lanes.h"

namespace hfta::fused::lanes {
namespace {

using cpu::single::InLanes;

// The windows of each place of `small` in `large`, which is the input unless the convolution is transposed.
Sliding windows_of(const op::Convolution& convolution, at::IntArrayRef large, at::IntArrayRef small,
                   at::IntArrayRef weight) {
  Sliding sliding;
  for (size_t axis = 0; axis + 2 < weight.size(); ++axis) {
    sliding = sliding.then(Sliding::along({large[2 + axis], small[2 + axis], weight[2 + axis], convolution.stride[axis],
                                           convolution.padding[axis], convolution.dilation[axis]}));
  }
  return sliding;
}

cpu::Offsets offsets(int64_t right, int64_t other) {
  return {static_cast<int32_t>(right), static_cast<int32_t>(other)};
}

// One whose result is stored.
class ConvolutionOp : public LaneOp, ChunkSink {
 public:
  ConvolutionOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        convolution_(std::make_unique<Convolution>(node, workspace)),
        rectify_(node.ends_in_relu()),
        per_row_(workspace.value(node.results[0]).count() / convolution_->chunks().rows),
        y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])) {}

  void forward(const Frame& frame) override { convolution_->forward(frame, *this); }
  void backward(const Frame& frame, VectorOptimizer* /*optimizer*/) override { convolution_->backward(frame, *this); }

 private:
  static constexpr cpu::Activation kRelu{cpu::Activation::Kind::kRelu};

  float* room(cpu::Range rows) override { return after(y_, rows.first * per_row_); }
  void filled(cpu::Range rows) override {
    if (rectify_) cpu::activate(simd_, kRelu, room(rows), room(rows), rows.count * per_row_);
  }
  const float* gradient(cpu::Range rows) override {
    float* dy = after(dy_, rows.first * per_row_);
    if (rectify_) cpu::activate_backward(simd_, kRelu, room(rows), room(rows), dy, dy, rows.count * per_row_);
    return dy;
  }

  std::unique_ptr<Convolution> convolution_;
  bool rectify_;
  int64_t per_row_;
  float* y_;
  float* dy_;
};

}  // namespace

std::unique_ptr<Convolution> Convolution::absorb(const Node* node, bool takes_relu, Workspace& workspace) {
  if (!node || !node->as<op::Convolution>() || (node->ends_in_relu() && !takes_relu)) return nullptr;
  workspace.absorb(*node);
  return std::make_unique<Convolution>(*node, workspace);
}

Convolution::Convolution(const Node& node, Workspace& workspace)
    : OnVectors(workspace), weight_(workspace.vectors(node.tensor(1))), bias_(workspace.vectors(node.tensor(2))) {
  const Value &x = workspace.value(node.tensor(0)), &y = workspace.value(node.results[0]);
  const Value& weight = workspace.value(node.tensor(1));
  const op::Convolution& convolution = *node.as<op::Convolution>();
  const bool transposed = convolution.is_transposed;
  const Sliding windows = windows_of(convolution, (transposed ? y : x).sizes, (transposed ? x : y).sizes, weight.sizes);

  // In either case, the weight's first axis has the channels of the side with the windows.
  groups_ = convolution.groups;
  weights_per_group_ = weight.count() / groups_;
  taps_ = windows.taps;
  result_ = {weight.sizes[0] / groups_, std::ssize(windows.windows), weight.sizes[1] * windows.taps};
  input_ = {weight.sizes[1], windows.places, windows.taps};
  if (transposed) std::swap(input_, result_);
  kernel_simd_ = has_groups_in_lanes() ? cpu::Simd().with(simd_.team()) : simd_;
  kernel_groups_ = has_groups_in_lanes() ? divide_up(groups_, kernel_simd_.lanes()) : groups_;

  chunks_ = Chunks::of(simd_, x.sizes[0], (x.count() + y.count()) / x.sizes[0], weight.count());
  source_ = make_source(node, chunks_, workspace);
  to_result_ = regions_of(transposed ? windows.transposed() : windows, input_, result_);
  if (x.needs_gradient) to_input_ = regions_of(transposed ? windows : windows.transposed(), result_, input_);
  weight_gradient_ = workspace.gradient_target(node.tensor(1));
  bias_gradient_ = workspace.gradient_target(node.tensor(2));
}

std::vector<Convolution::Region> Convolution::regions_of(const Sliding& sliding, const Side& from,
                                                         const Side& to) const {
  std::map<std::vector<Sliding::Link>, std::vector<cpu::Offsets>> places_by_pattern;
  for (int64_t place = 0; place < to.places; ++place) {
    std::vector<Sliding::Link> pattern = sliding.windows[place];
    const int32_t start = pattern.empty() ? 0 : pattern[0].place;
    for (Sliding::Link& link : pattern) link.place -= start;
    places_by_pattern[pattern].push_back(offsets(start, place));
  }

  std::vector<Region> regions;
  for (const auto& [pattern, places] : places_by_pattern) {
    Region& region = regions.emplace_back(Region{.columns_per_row = std::ssize(places)});
    for (int64_t row = 0; row < chunks_.most; ++row) {
      for (const auto [start, place] : places) {
        region.columns.push_back(offsets(row * kernel_groups_ * from.channels * from.places + start,
                                         row * kernel_groups_ * to.channels * to.places + place));
      }
    }
    for (int64_t channel = 0; channel < from.channels; ++channel) {
      for (const auto [tap, place] : pattern) {
        region.terms.push_back(offsets(channel * from.places + place, channel * from.weight_stride + tap));
        if (kernel_simd_.lanes() == 1)
          region.terms_in_lanes.push_back(offsets(channel * from.places + place, channel * taps_ + tap));
      }
    }
  }
  return regions;
}

std::unique_ptr<float[]> Convolution::weights_in_lanes(const float* weight, const Side& from, const Side& to) const {
  const int64_t lanes = cpu::Simd().lanes();
  auto vectors = std::make_unique_for_overwrite<float[]>(divide_up(to.channels, lanes) * from.channels * taps_ * lanes);
  cpu::for_each_part(to.channels, lanes, [&](cpu::Range lines) {
    for (int64_t channel = 0; channel < from.channels; ++channel) {
      cpu::single::to_lanes({lines.count, taps_, to.weight_stride, lanes},
                            weight + lines.first * to.weight_stride + channel * from.weight_stride,
                            &vectors[(lines.first * from.channels + channel * lanes) * taps_]);
    }
  });
  return vectors;
}

// The rows of a contraction are a group's channels, or the groups of a depthwise convolution.
void Convolution::convolve(std::span<const Region> regions, int64_t rows, const Side& from_side, const float* from,
                           const Side& to_side, float* to, const float* bias) const {
  const auto run = [&](const float* weight, const float* own_bias, const float* right, float* out) {
    for (int64_t group = 0; group < (is_depthwise() ? 1 : groups_); ++group) {
      cpu::Contraction part{.rows = is_depthwise() ? kernel_groups_ : to_side.channels,
                            .left = after(weight, group * weights_per_group_),
                            .left_stride = to_side.weight_stride,
                            .right = after(right, group * from_side.channels * from_side.places),
                            .right_stride = is_depthwise() ? from_side.places : 0,
                            .out = after(out, group * to_side.channels * to_side.places),
                            .out_stride = to_side.places,
                            .bias = after(own_bias, group * to_side.channels)};
      std::unique_ptr<float[]> in_lanes;
      if (kernel_simd_.lanes() == 1 && regions.size() > 1) {  // Or each region would transpose them again.
        in_lanes = weights_in_lanes(part.left, from_side, to_side);
        part.left = in_lanes.get();
        part.left_stride = from_side.channels * taps_;
        part.left_is_in_lanes = true;
      }
      for (const Region& region : regions) {
        part.columns = region.columns_of(rows);
        part.terms = in_lanes ? region.terms_in_lanes : region.terms;
        cpu::contract(kernel_simd_, part);
      }
    }
  };
  if (!has_groups_in_lanes()) return run(weight_, bias, from, to);
  run(InLanes({groups_, weights_per_group_}, weight_), InLanes({groups_, 1}, bias),
      InLanes({groups_, from_side.places, rows}, from), InLanes({groups_, to_side.places, rows}, to, InLanes::kOut));
}

// The forward pass, with its columns and terms exchanged.
void Convolution::add_weight_gradient(int64_t rows, const float* x, const float* dy) const {
  const auto run = [&](const float* left, const float* right, float* out) {
    for (int64_t group = 0; group < (is_depthwise() ? 1 : groups_); ++group) {
      cpu::Contraction part{.rows = is_depthwise() ? kernel_groups_ : result_.channels,
                            .left = after(left, group * result_.channels * result_.places),
                            .left_stride = result_.places,
                            .right = after(right, group * input_.channels * input_.places),
                            .right_stride = is_depthwise() ? input_.places : 0,
                            .out = after(out, group * weights_per_group_),
                            .out_stride = result_.weight_stride,
                            .adds = true};
      for (const Region& region : to_result_) {
        part.columns = region.terms;
        part.terms = region.columns_of(rows);
        cpu::contract(kernel_simd_, part);
      }
    }
  };
  if (!has_groups_in_lanes()) return run(dy, x, weight_gradient_);
  run(InLanes({groups_, result_.places, rows}, dy), InLanes({groups_, input_.places, rows}, x),
      InLanes({groups_, weights_per_group_}, weight_gradient_, InLanes::kInAndOut));
}

void Convolution::forward(const Frame& frame, ChunkSink& sink) const {
  chunks_.for_each([&](cpu::Range rows) {
    convolve(to_result_, rows.count, input_, source_->values(frame, rows), result_, sink.room(rows), bias_);
    sink.filled(rows);
  });
}

void Convolution::backward(const Frame& frame, ChunkSink& sink) const {
  clear(weight_gradient_, groups_ * weights_per_group_);
  clear(bias_gradient_, groups_ * result_.channels);
  chunks_.for_each([&](cpu::Range rows) {
    const float* dy = sink.gradient(rows);
    if (bias_gradient_)
      cpu::add_channel_sums(simd_, dy, rows.count, groups_ * result_.channels, result_.places, bias_gradient_);
    if (weight_gradient_) add_weight_gradient(rows.count, source_->values(frame, rows), dy);
    if (float* dx = source_->gradient_room(rows)) {
      convolve(to_input_, rows.count, result_, dy, input_, dx, nullptr);
      source_->gradient_filled(rows);
    }
  });
}

const Family kConvolution{is<op::Convolution>, make<ConvolutionOp>};

}  // namespace hfta::fused::lanes
