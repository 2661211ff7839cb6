#include "bench/throughput/workloads.h"

#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include "fused/core/tensors.h"
#include "models/dcgan.h"
#include "models/layers.h"
#include "models/losses.h"
#include "models/mobilenet.h"
#include "models/pointnet.h"
#include "models/resnet.h"
#include "models/transformer.h"

namespace hfta::bench {
namespace {

using BatchMaker = std::function<fused::Batch(int64_t rows)>;

fused::Task classifier(const models::Network& network) {
  const auto loss = [network](const fused::Batch& batch) {
    return std::vector{models::cross_entropy(network.forward(batch[0]), batch[1])};
  };
  return fused::make_task(network.module, loss, loss);
}

BatchMaker numbers(const std::vector<int64_t>& row, int64_t classes, int64_t labels_per_row = 1) {
  return [=](int64_t rows) {
    return fused::Batch{at::randn(fused::with_trials(rows, row)),
                        at::randint(classes, {rows * labels_per_row}, at::kLong)};
  };
}

// A token that is not scored has the label -100.
BatchMaker text(int64_t vocabulary, int64_t tokens, double scored_share = 1) {
  return [=](int64_t rows) {
    const at::Tensor labels = at::randint(vocabulary, {rows * tokens}, at::kLong);
    return fused::Batch{at::randint(vocabulary, {rows, tokens}, at::kLong),
                        labels.masked_fill(at::rand({rows * tokens}).ge(scored_share), -100)};
  };
}

Workload mlp(int64_t inputs, int64_t hidden, int64_t depth, int64_t classes, int64_t batch_size, int64_t trials) {
  const auto make = [=](int64_t width) {
    std::vector<models::Layer> layers;
    for (int64_t i = 0; i < depth; ++i) {
      layers.insert(layers.end(), {models::layer::Linear{width}, models::layer::Activation{"relu"}});
    }
    layers.emplace_back(models::layer::Linear{classes});
    return classifier(models::make_layers({inputs}, layers));
  };
  return {make, numbers({inputs}, classes), batch_size, trials, hidden};
}

Workload images(models::Network (*make)(const models::SmallCnnOptions&)) {
  return {.make_task =
              [make](int64_t width) {
                return classifier(make({.channels = 1, .size = 28, .classes = 10, .width = width}));
              },
          .make_batch = numbers({1, 28, 28}, 10),
          .batch_size = 64,
          .trials = 16,
          .hidden = 16};
}

// A Transformer's or BERT's sizes at another width, with the feed-forward layers in proportion.
template <typename Options>
Options at_width(Options sizes, int64_t width) {
  sizes.feedforward = sizes.feedforward * width / sizes.width;
  sizes.width = width;
  return sizes;
}

Workload language(const models::TransformerOptions& sizes, int64_t batch_size, int64_t trials) {
  return {[sizes](int64_t width) { return classifier(models::make_transformer(at_width(sizes, width))); },
          text(sizes.vocabulary, sizes.tokens), batch_size, trials, sizes.width};
}

Workload resnet() {
  return {.make_task = [](int64_t width) { return classifier(models::make_resnet({.width = width})); },
          .make_batch = numbers({3, 32, 32}, 10),
          .batch_size = 128,
          .trials = 8,
          .hidden = models::ResNetOptions().width,
          .blocks = {"layer1.0.", "layer1.1.", "layer2.0.", "layer2.1.", "layer3.0.", "layer3.1.", "layer4.0.",
                     "layer4.1."}};
}

Workload mobilenet() {
  constexpr int64_t kFirstChannels = 16;
  const auto make = [](int64_t width) {
    return classifier(models::make_mobilenet_v3({.multiplier = static_cast<double>(width) / kFirstChannels}));
  };
  return {.make_task = make,
          .make_batch = numbers({3, 32, 32}, 10),
          .batch_size = 1024,
          .trials = 4,
          .hidden = kFirstChannels};
}

Workload bert() {
  const models::BertOptions sizes;
  return {.make_task = [sizes](int64_t width) { return classifier(models::make_bert(at_width(sizes, width))); },
          .make_batch = text(sizes.vocabulary, 32, 0.15),
          .batch_size = 32,
          .trials = 4,
          .hidden = sizes.width};
}

Workload pointnet(const models::PointNetOptions& options) {
  constexpr int64_t kPoints = 2500;
  const auto make = [options](int64_t width) {
    const models::PointNet net = models::make_pointnet({options.classes, options.segments, width});
    const auto loss = [net](const fused::Batch& batch) {
      const auto [logits, penalty] = net.forward(batch[0]);
      return std::vector{models::cross_entropy(logits, batch[1]).add(penalty.mul(0.001))};
    };
    return fused::make_task(net.module, loss, loss);
  };
  return {.make_task = make,
          .make_batch = numbers({kPoints, 3}, options.classes, options.segments ? kPoints : 1),
          .batch_size = 32,
          .trials = 2,
          .hidden = options.width};
}

Workload dcgan() {
  const auto make = [](int64_t width) {
    const models::Dcgan gan = models::make_dcgan({.width = width});
    const auto judge = [gan](const fused::Batch& batch) {
      return std::vector{gan.discriminator_loss(batch[0], batch[1])};
    };
    const auto forge = [gan](const fused::Batch& batch) { return std::vector{gan.generator_loss(batch[1])}; };
    fused::Task task = fused::make_task(gan.module, judge, judge);
    std::vector<fused::Phase> phases = {{judge}, {forge}};
    for (const std::string& name : task.phases[0].trains) phases[name.starts_with("generator.")].trains.push_back(name);
    task.phases = std::move(phases);
    return task;
  };
  const auto batch = [](int64_t rows) {
    const models::DcganOptions sizes;
    return fused::Batch{at::randn({rows, sizes.channels, sizes.size, sizes.size}).tanh(),
                        at::randn({rows, sizes.latent})};
  };
  return {.make_task = make,
          .make_batch = batch,
          .batch_size = 128,
          .trials = 4,
          .hidden = models::DcganOptions().width,
          .phases = 2};
}

}  // namespace

Workloads usual_workloads() {
  const models::TransformerOptions small = {
      .vocabulary = 65, .tokens = 32, .width = 64, .heads = 2, .layers = 2, .feedforward = 128, .dropout = 0};
  return {
      {"tab", mlp(/*inputs=*/11, /*hidden=*/64, /*depth=*/2, /*classes=*/7, /*batch_size=*/32, /*trials=*/64)},
      {"mlp", mlp(/*inputs=*/784, /*hidden=*/128, /*depth=*/1, /*classes=*/10, /*batch_size=*/64, /*trials=*/32)},
      {"lenet", images(models::make_lenet)},
      {"convbn", images(models::make_convbn)},
      {"mobile", images(models::make_mobile)},
      {"lm", language(small, /*batch_size=*/16, /*trials=*/16)},
  };
}

Workloads paper_workloads() {
  return {
      {"resnet18", resnet()},
      {"mobilenetv3", mobilenet()},
      {"transformer", language({}, /*batch_size=*/32, /*trials=*/8)},
      {"bert", bert()},
      {"pointnet", pointnet({})},
      {"pointnet-seg", pointnet({.classes = 50, .segments = true})},
      {"dcgan", dcgan()},
  };
}

}  // namespace hfta::bench
