#include "fused/cpu/lanes/convolution.h"

#include <map>
#include <set>
#include <string_view>

#include "fused/backend/folding.h"
#include "fused/cpu/kernels/activation.h"
#include "fused/cpu/kernels/elementwise.h"
#include "fused/graph/schemas.h"

namespace hfta::fused::lanes {
namespace {

bool is_convolution(const FusedGraph& graph, const Node& node) {
  static const std::set<std::string_view> names = {"convolution",      "conv1d",           "conv2d",          "conv3d",
                                                   "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"};
  return names.contains(base_name(node.op)) &&
         graph.values[node.tensor(0)].sizes.size() == graph.values[node.tensor(1)].sizes.size();
}

// The windows of each place of `small` in `large`, which is the input unless the convolution is transposed.
Sliding windows_of(const Node& node, const OperatorCall& call, at::IntArrayRef large, at::IntArrayRef small,
                   at::IntArrayRef weight) {
  Sliding sliding;
  for (size_t axis = 0; axis + 2 < weight.size(); ++axis) {
    const auto argument = [&](const char* name) { return for_axis(node, call.place_of(name), axis); };
    const int64_t kernel = weight[2 + axis], dilation = argument("dilation");
    const c10::IValue& named = constant(node, call.place_of("padding"));
    const int64_t padding = !named.isString()               ? argument("padding")
                            : named.toStringRef() == "same" ? dilation * (kernel - 1) / 2
                                                            : 0;
    sliding =
        sliding.then(Sliding::along({large[2 + axis], small[2 + axis], kernel, argument("stride"), padding, dilation}));
  }
  return sliding;
}

cpu::Offsets offsets(int64_t right, int64_t other) {
  return {static_cast<int32_t>(right), static_cast<int32_t>(other)};
}

// One whose result is stored.
class ConvolutionOp : public LaneOp, Outlet {
 public:
  ConvolutionOp(const Node& last, Workspace& workspace)
      : convolution_(Convolution::absorb(before_relu(&last, workspace), workspace)),
        rectify_(is_relu(&last)),
        per_row_(workspace.value(last.results[0]).count() / convolution_->chunks().rows),
        y_(workspace.vectors(last.results[0])),
        dy_(workspace.gradient(last.results[0])) {}

  void forward(const Frame& frame) override { convolution_->forward(frame, *this); }
  void backward(const Frame& frame, Optimizer* /*optimizer*/) override { convolution_->backward(frame, *this); }

 private:
  static constexpr cpu::Activation kRelu{cpu::Activation::Kind::kRelu};

  float* room(cpu::Range rows) override { return after(y_, rows.first * per_row_); }
  void filled(cpu::Range rows) override {
    if (rectify_) cpu::activate(kRelu, room(rows), room(rows), rows.count * per_row_);
  }
  const float* gradient(cpu::Range rows) override {
    float* dy = after(dy_, rows.first * per_row_);
    if (rectify_) cpu::activate_backward(kRelu, room(rows), room(rows), dy, dy, rows.count * per_row_);
    return dy;
  }

  std::unique_ptr<Convolution> convolution_;
  bool rectify_;
  int64_t per_row_;
  float* y_;
  float* dy_;
};

}  // namespace

std::unique_ptr<Convolution> Convolution::absorb(const Node* node, Workspace& workspace) {
  if (!node || !is_convolution(workspace.graph(), *node)) return nullptr;
  workspace.absorb(*node);
  return std::make_unique<Convolution>(*node, workspace);
}

Convolution::Convolution(const Node& node, Workspace& workspace)
    : weight_(workspace.vectors(node.tensor(1))), bias_(workspace.vectors(node.tensor(2))) {
  const Value &x = workspace.value(node.tensor(0)), &y = workspace.value(node.results[0]);
  const Value& weight = workspace.value(node.tensor(1));
  const OperatorCall call(workspace.graph(), node);
  const bool transposed = node.op == "aten::convolution" ? node.is(call.place_of("transposed"), true)
                                                         : node.op.starts_with("aten::conv_transpose");
  const Sliding windows = windows_of(node, call, (transposed ? y : x).sizes, (transposed ? x : y).sizes, weight.sizes);

  // In either case, the weight's first axis has the channels of the side with the windows.
  groups_ = constant(node, call.place_of("groups")).toInt();
  weights_per_group_ = weight.count() / groups_;
  result_ = {weight.sizes[0] / groups_, std::ssize(windows.windows), weight.sizes[1] * windows.taps};
  input_ = {weight.sizes[1], windows.places, windows.taps};
  if (transposed) std::swap(input_, result_);

  chunks_ = Chunks::of(x.sizes[0], (x.count() + y.count()) / x.sizes[0], weight.count());
  inlet_ = make_inlet(node, chunks_, workspace);
  to_result_ = regions_of(transposed ? windows.turned() : windows, input_, result_);
  if (x.needs_gradient) to_input_ = regions_of(transposed ? windows : windows.turned(), result_, input_);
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
        region.columns.push_back(offsets(row * groups_ * from.channels * from.places + start,
                                         row * groups_ * to.channels * to.places + place));
      }
    }
    for (int64_t channel = 0; channel < from.channels; ++channel) {
      for (const auto [tap, place] : pattern) {
        region.terms.push_back(offsets(channel * from.places + place, channel * from.weight_stride + tap));
      }
    }
  }
  return regions;
}

// The rows of a contraction are a group's channels, or the groups of a depthwise convolution.
void Convolution::convolve(std::span<const Region> regions, int64_t rows, const Side& from_side, const float* from,
                           const Side& to_side, float* to, const float* bias) const {
  const bool depthwise = is_depthwise();
  for (int64_t group = 0; group < (depthwise ? 1 : groups_); ++group) {
    cpu::Contraction part{.rows = depthwise ? groups_ : to_side.channels,
                          .left = after(weight_, group * weights_per_group_),
                          .left_stride = to_side.weight_stride,
                          .right = after(from, group * from_side.channels * from_side.places),
                          .right_stride = depthwise ? from_side.places : 0,
                          .out = after(to, group * to_side.channels * to_side.places),
                          .out_stride = to_side.places,
                          .bias = after(bias, group * to_side.channels)};
    for (const Region& region : regions) {
      part.columns = region.columns_of(rows);
      part.terms = region.terms;
      cpu::contract(part);
    }
  }
}

// The forward pass, with its columns and terms exchanged.
void Convolution::add_weight_gradient(int64_t rows, const float* x, const float* dy) const {
  const bool depthwise = is_depthwise();
  for (int64_t group = 0; group < (depthwise ? 1 : groups_); ++group) {
    cpu::Contraction part{.rows = depthwise ? groups_ : result_.channels,
                          .left = after(dy, group * result_.channels * result_.places),
                          .left_stride = result_.places,
                          .right = after(x, group * input_.channels * input_.places),
                          .right_stride = depthwise ? input_.places : 0,
                          .out = after(weight_gradient_, group * weights_per_group_),
                          .out_stride = result_.weight_stride,
                          .adds = true};
    for (const Region& region : to_result_) {
      part.columns = region.terms;
      part.terms = region.columns_of(rows);
      cpu::contract(part);
    }
  }
}

void Convolution::forward(const Frame& frame, Outlet& outlet) const {
  chunks_.for_each([&](cpu::Range rows) {
    convolve(to_result_, rows.count, input_, inlet_->values(frame, rows), result_, outlet.room(rows), bias_);
    outlet.filled(rows);
  });
}

void Convolution::backward(const Frame& frame, Outlet& outlet) const {
  clear(weight_gradient_, groups_ * weights_per_group_);
  clear(bias_gradient_, groups_ * result_.channels);
  chunks_.for_each([&](cpu::Range rows) {
    const float* dy = outlet.gradient(rows);
    if (bias_gradient_)
      cpu::add_channel_sums(dy, rows.count, groups_ * result_.channels, result_.places, bias_gradient_);
    if (weight_gradient_) add_weight_gradient(rows.count, inlet_->values(frame, rows), dy);
    if (float* dx = inlet_->gradient_room(rows)) {
      convolve(to_input_, rows.count, result_, dy, input_, dx, nullptr);
      inlet_->gradient_filled(rows);
    }
  });
}

const Family kConvolution{is_convolution, make<ConvolutionOp>};

}  // namespace hfta::fused::lanes
