#include <array>

#include "fused/cuda/ops/multiply.h"

namespace hfta::fused::cuda {
namespace {

// With more channels than this in a group, one trial's convolution keeps a GPU busy, and cuDNN's is faster.
constexpr int64_t kMostChannelPairs = int64_t{64} * 64;

// A 2-D convolution of every trial, as a stack of products with a matrix per trial and group.
class Convolution {
 public:
  using enum op::Convolution::Position;

  Convolution(const op::Convolution& attributes, const FusedGraph& graph, const Node& node)
      : trials_(static_cast<int>(graph.width())),
        groups_(static_cast<int>(attributes.groups)),
        in_(narrowed<4>(graph.values[node.tensor(kInput)].sizes)),
        out_(narrowed<4>(graph.values[node.results[0]].sizes)),
        filter_(narrowed<4>(graph.values[node.tensor(kWeight)].sizes)),
        stride_(narrowed<2>(attributes.stride)),
        padding_(narrowed<2>(attributes.padding)),
        dilation_(narrowed<2>(attributes.dilation)),
        inputs_(filter_[1]),
        outputs_(filter_[0] / groups_),
        taps_(filter_[2] * filter_[3]) {}

  [[nodiscard]] bool suits_kernels() const {
    return int64_t{inputs_} * outputs_ <= kMostChannelPairs && std::max(stride_[0], stride_[1]) < 0x8000;
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                                   bool rectifies) const {
    at::Tensor y = images(out_, x);
    Result result = result_in(y);
    result.bias = floats(bias);
    result.bias_stack = stack_of(bias, groups_);
    result.bias_is_by_row = true;
    result.rectifies = rectifies;
    const Along filters{{floats(weight), nullptr, stack_of(weight, groups_)}, {inputs_ * taps_}, {1}};
    multiply_flat(y, filters, patches_of<PatchesByPosition>(x, positions_in(x), taps_in(x)), result,
                  {trials_ * groups_, outputs_, out_[0] * out_[2] * out_[3], inputs_ * taps_});
    return y;
  }

  // `dy` and `gate` are laid out as `forward` gives them.
  [[nodiscard]] at::Tensor input_gradient(const at::Tensor& dy, const at::Tensor& gate,
                                          const at::Tensor& weight) const {
    at::Tensor dx = images(in_, dy);
    const AlongTwoAxes filters{
        {floats(weight), nullptr, stack_of(weight, groups_)}, {taps_}, {taps_, inputs_ * taps_, 1}};
    Walk<true> pixels{stride_of(dy, 1)}, taps{.outer_stride = stride_of(dy, 2), .sign = -1};
    for (const int i : {0, 1}) {
      (i == 0 ? pixels.y : pixels.x) = Walk<true>::Axis{in_[2 + i], 1, padding_[i], stride_[i], stride_of(dy, 3 + i)};
      (i == 0 ? taps.y : taps.x) = Walk<true>::Axis{filter_[2 + i], dilation_[i], 0, stride_[i], stride_of(dy, 3 + i)};
    }
    auto patches = patches_of<GradientPatches>(dy, pixels, taps);
    patches.numbers.gate = floats(gate);
    multiply_flat(dx, filters, patches, result_in(dx),
                  {trials_ * groups_, inputs_, in_[0] * in_[2] * in_[3], outputs_ * taps_});
    return dx;
  }

  void weight_gradients(const at::Tensor& dy, const at::Tensor& gate, const at::Tensor& x, const at::Tensor& of_weight,
                        const at::Tensor& of_bias) const {
    const AlongTwoAxes slopes{{floats(dy), floats(gate), stack_of(dy, groups_, 2)}, {stride_of(dy, 2)}, pixels_of(dy)};
    const auto patches = patches_of<PatchesByTap>(x, taps_in(x), positions_in(x));
    const Result result{.data = floats(of_weight),
                        .stack = stack_of(of_weight, groups_),
                        .row = {inputs_ * taps_},
                        .row_sums = floats(of_bias),
                        .row_sums_stack = stack_of(of_bias, groups_)};
    const ProductSizes sizes{trials_ * groups_, outputs_, inputs_ * taps_, out_[0] * out_[2] * out_[3]};
    if (outputs_ == 1) return multiply<DotTile>(dy, slopes, patches, result, sizes);
    multiply<SmallTile>(dy, slopes, patches, result, sizes);
  }

 private:
  template <size_t kCount>
  static std::array<int, kCount> narrowed(const std::vector<int64_t>& numbers) {
    std::array<int, kCount> result{};
    for (size_t i = 0; i < kCount; ++i) result[i] = static_cast<int>(numbers[i]);
    return result;
  }
  static int stride_of(const at::Tensor& tensor, int64_t axis) { return static_cast<int>(tensor.stride(axis)); }

  // [trials, rows, channels, height, width], in the layout that the ATen rules keep between convolutions.
  [[nodiscard]] at::Tensor images(const std::array<int, 4>& sizes, const at::Tensor& like) const {
    return at::empty({sizes[0], trials_, sizes[1], sizes[2], sizes[3]}, like.options()).transpose(0, 1);
  }
  static TwoStrides pixels_of(const at::Tensor& images) {
    return {images.size(3) * images.size(4), stride_of(images, 1), 1};
  }
  [[nodiscard]] Result result_in(const at::Tensor& images) const {
    return {floats(images), stack_of(images, groups_, 2), {stride_of(images, 2)}, pixels_of(images)};
  }

  [[nodiscard]] Walk<false> positions_in(const at::Tensor& x) const {
    return {stride_of(x, 1),
            {out_[2], stride_[0], -padding_[0], 1, stride_of(x, 3)},
            {out_[3], stride_[1], -padding_[1], 1, stride_of(x, 4)}};
  }
  [[nodiscard]] Walk<false> taps_in(const at::Tensor& x) const {
    return {stride_of(x, 2),
            {filter_[2], dilation_[0], 0, 1, stride_of(x, 3)},
            {filter_[3], dilation_[1], 0, 1, stride_of(x, 4)}};
  }
  template <typename Factor, typename Walker>
  [[nodiscard]] Factor patches_of(const at::Tensor& images, const Walker& lines, const Walker& steps) const {
    return {{floats(images), nullptr, stack_of(images, groups_, 2)},
            static_cast<unsigned>(images.size(3)),
            static_cast<unsigned>(images.size(4)),
            lines,
            steps};
  }

  template <typename Left, typename Right>
  static void multiply_flat(const at::Tensor& like, const Left& left, const Right& right, const Result& result,
                            ProductSizes sizes) {
    if (sizes.rows == 1) return multiply<RowTile>(like, left, right, result, sizes);
    if (sizes.rows <= 16) return multiply<FlatterTile>(like, left, right, result, sizes);
    multiply<FlatTile>(like, left, right, result, sizes);
  }

  int trials_, groups_;
  std::array<int, 4> in_, out_, filter_;
  std::array<int, 2> stride_, padding_, dilation_;
  int inputs_, outputs_, taps_;  // Of one group.
};

}  // namespace

Kernel rule_for(const op::Convolution& attributes, const FusedGraph& graph, const Node& node, const Pass* pass) {
  if (attributes.stride.size() != 2 || attributes.is_transposed) return {};
  const Convolution convolution(attributes, graph, node);
  if (!convolution.suits_kernels()) return {};

  return [=, &graph, &node, rectifies = !node.epilogue.empty()](Frame& frame) {
    const std::vector<int64_t>& filter = graph.values[node.tensor(1)].sizes;
    const at::Tensor x = operand(graph, frame, node, 0, graph.values[node.tensor(0)].sizes, 0);
    const at::Tensor weight = operand(graph, frame, node, 1, filter, 4);
    const at::Tensor y = convolution.forward(x, weight, operand(graph, frame, node, 2, {filter[0]}, 1), rectifies);

    const at::Tensor gate = rectifies ? y : at::Tensor();
    const auto backward = [=, &graph, &node](const at::Tensor& gradient, const auto& wanted) {
      const at::Tensor dy = gradient.transpose(0, 1).contiguous().as_strided(y.sizes(), y.strides());
      Tensors results(2);
      if (wanted[1] || wanted[2]) {
        results = pass->gradients(graph, {node.tensor(1), node.tensor(2)},
                                  [=](const Tensors& to) { convolution.weight_gradients(dy, gate, x, to[0], to[1]); });
      }
      return Tensors{wanted[0] ? convolution.input_gradient(dy, gate, weight) : at::Tensor(), results[0], results[1]};
    };
    give_result(frame, node, y, 3, backward);
  };
}

}  // namespace hfta::fused::cuda
