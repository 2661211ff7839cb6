#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/module.h>

#include <array>
#include <set>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"
#include "fused/capture/record.h"
#include "models/dcgan.h"
#include "models/layers.h"
#include "models/mobilenet.h"
#include "models/resnet.h"
#include "tests/models/harness.h"

namespace hfta::fused::test {
namespace {

// Runs a network's fused graph node by node. Each per-trial input of a convolution, norm or pool must reach it as a
// view, and so must the gradient of each convolution's result, unless it has just come from the loss. Gives how many
// inputs it checked.
int expect_no_copies(const models::Network& network, const at::Tensor& input) {
  const auto loss = [&](const Batch& batch) { return std::vector{network.forward(batch[0]).sum()}; };
  const Task task = make_task(network.module, loss, loss);
  const Recording recording = record(loss, {input}, task.weights);
  const FusedGraph graph(recording.graph, std::array{&recording.literals, &recording.literals, &recording.literals});
  Frame frame = graph.new_frame(c10::kCPU);
  frame.values[graph.batch[0]] = input;
  for (size_t i = 0; i < task.weights.size(); ++i) {
    const at::Tensor one = task.weights[i].tensor.detach();
    frame.values[graph.weights[i]] =
        at::stack({one, one, one}).set_requires_grad(task.weights[i].tensor.requires_grad());
  }

  const auto is_folded = [](const at::Tensor& x) {
    const at::Tensor folded = trials_into_channels(x);
    return folded.is_alias_of(x) && (folded.is_contiguous() || folded.is_contiguous(at::MemoryFormat::ChannelsLast));
  };
  const std::set<std::string> layers = {
      "aten::conv2d",     "aten::conv_transpose2d.input", "aten::batch_norm", "aten::group_norm", "aten::max_pool2d",
      "aten::avg_pool2d", "aten::adaptive_avg_pool2d"};
  int checked = 0;
  std::vector<at::Tensor> convolved;
  for (const Node& node : graph.nodes) {
    if (layers.contains(node.name) && graph.is_per_trial(node.tensor(0))) {
      EXPECT_TRUE(is_folded(frame.values[node.tensor(0)])) << "input " << checked << ", of " << node.name;
      ++checked;
    }
    Kernel kernel = graph.is_shared(node) ? shared_kernel(graph, node) : aten_kernel(graph, node, Backend("aten"));
    (kernel ? kernel : batching_kernel(graph, node, c10::kCPU))(frame);
    if (node.name.starts_with("aten::conv")) convolved.push_back(frame.values[node.results[0]]);
  }
  convolved.pop_back();
  for (const at::Tensor& gradient : torch::autograd::grad({frame.values[graph.outputs[0]].sum()}, convolved)) {
    if (gradient.size(-1) == 1) continue;  // The gates of MobileNet, which hold one number per channel.
    EXPECT_TRUE(is_folded(gradient)) << "a gradient of " << gradient.sizes() << " has strides " << gradient.strides();
  }
  return checked;
}

TEST(Layout, NothingIsCopiedFromOneConvolutionToTheNext) {
  namespace layer = models::layer;
  const at::Tensor pictures = at::randn({4, 3, 64, 64});
  const models::Network mixed =
      models::make_layers({3, 64, 64}, {layer::Conv{4}, layer::GroupNorm{2}, layer::Activation{"gelu"},
                                        layer::AveragePool{}, layer::Conv{6}, layer::MaxPool{}, layer::Conv{2}});
  EXPECT_EQ(expect_no_copies(mixed, pictures), 5);
  EXPECT_EQ(expect_no_copies(models::make_resnet({.width = 2}), pictures), 41);
  EXPECT_EQ(expect_no_copies(models::make_mobilenet_v3({.multiplier = 0.02, .dropout = 0}), pictures), 98);
  EXPECT_EQ(expect_no_copies(models::make_dcgan({.size = 32, .latent = 6, .width = 2}).generator, at::randn({4, 6})),
            6);
}

}  // namespace
}  // namespace hfta::fused::test
