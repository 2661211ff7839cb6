#include "tuner/task/tasks.h"

#include <fmt/format.h>

#include <map>
#include <stdexcept>

#include "models/layers.h"
#include "models/mlp.h"
#include "models/mobilenet.h"
#include "models/resnet.h"
#include "models/tabular.h"
#include "models/transformer.h"
#include "tuner/task/objectives.h"

namespace hfta::tuner {
namespace {

using models::Network;

models::MlpOptions mlp_options(const TrialSettings& trial, const TaskShape& shape) {
  return {.inputs = shape.inputs(),
          .outputs = shape.outputs,
          .width = trial.width,
          .depth = trial.depth,
          .activation = trial.activation,
          .dropout = trial.dropout};
}

Network tabular(const TrialSettings& trial, const TaskShape& shape) {
  std::vector<models::TabularInput> inputs;
  for (const TableEncoding::Input& input : shape.encoding->inputs) {
    inputs.push_back({.categories = input.categories, .edges = input.edges(trial.bins, trial.splits)});
  }
  return models::make_tabular(inputs, mlp_options(trial, shape));
}

Network mlp(const TrialSettings& trial, const TaskShape& shape) {
  auto module = std::make_shared<models::Mlp>(mlp_options(trial, shape));
  return {module, [module](const at::Tensor& x) { return module->forward(x.dim() > 2 ? x.flatten(1) : x); }};
}

models::Layer layer_from(const LayerSettings& settings) {
  namespace layer = models::layer;
  const auto whole = [&](const char* key) { return std::get<int64_t>(settings.values.at(key)); };
  const auto real = [&](const char* key) { return search::to_number(settings.values.at(key)).value(); };
  const std::string& kind = settings.kind;
  if (kind == "conv") {
    return layer::Conv{whole("channels"), whole("kernel"), whole("stride"),
                       whole("padding"),  whole("groups"), std::get<bool>(settings.values.at("bias"))};
  }
  if (kind == "max_pool") return layer::MaxPool{whole("kernel")};
  if (kind == "avg_pool") return layer::AveragePool{whole("kernel")};
  if (kind == "global_avg_pool") return layer::GlobalAveragePool{};
  if (kind == "flatten") return layer::Flatten{};
  if (kind == "linear") return layer::Linear{whole("outputs")};
  if (kind == "batch_norm") return layer::BatchNorm{.momentum = real("momentum")};
  if (kind == "group_norm") return layer::GroupNorm{whole("groups")};
  if (kind == "layer_norm") return layer::LayerNorm{};
  if (kind == "none") return layer::Identity{};
  if (kind == "activation") return layer::Activation{std::get<std::string>(settings.values.at("name"))};
  return layer::Dropout{.rate = real("rate"), .whole_channels = kind == "channel_dropout"};
}

Network listed_layers(const TrialSettings& trial, const TaskShape& shape) {
  std::vector<models::Layer> layers;
  bool is_flat = shape.row.size() == 1;
  for (const LayerSettings& settings : trial.layers) {
    is_flat = is_flat || settings.kind == "flatten";
    if (!is_flat && (settings.kind == "linear" || settings.kind == "layer_norm")) {
      throw std::invalid_argument(fmt::format("layer {}, {}, needs a flatten before it", layers.size(), settings.kind));
    }
    layers.push_back(layer_from(settings));
  }
  if (!is_flat) layers.emplace_back(models::layer::Flatten{});
  layers.emplace_back(models::layer::Linear{shape.outputs});
  return models::make_layers(shape.row, layers);
}

Network lenet(const TrialSettings& trial, const TaskShape& shape) {
  constexpr int64_t kLeastSide = 12;
  if (shape.row[1] != shape.row[2] || shape.row[1] < kLeastSide) {
    throw std::invalid_argument(fmt::format(
        "it needs square images of at least {0}x{0}, but these are {1}x{2}; `resize` under `data` makes them so",
        kLeastSide, shape.row[1], shape.row[2]));
  }
  return models::make_lenet(
      {.channels = shape.row[0], .size = shape.row[1], .classes = shape.outputs, .width = trial.width});
}

Network resnet18(const TrialSettings& trial, const TaskShape& shape) {
  return models::make_resnet(
      {.channels = shape.row[0], .classes = shape.outputs, .width = trial.width, .blocks = trial.depth});
}

Network mobilenet_v3(const TrialSettings& trial, const TaskShape& shape) {
  return models::make_mobilenet_v3({.channels = shape.row[0],
                                    .classes = shape.outputs,
                                    .multiplier = trial.width_multiplier,
                                    .dropout = trial.dropout});
}

template <typename Options>
Options encoder_options(const TrialSettings& trial, const TaskShape& shape) {
  return {.vocabulary = shape.outputs,
          .tokens = shape.row[0],
          .width = trial.width,
          .heads = trial.heads,
          .layers = trial.depth,
          .feedforward = trial.feedforward,
          .dropout = trial.dropout};
}

Network transformer(const TrialSettings& trial, const TaskShape& shape) {
  return models::make_transformer(encoder_options<models::TransformerOptions>(trial, shape));
}

Network bert(const TrialSettings& trial, const TaskShape& shape) {
  auto options = encoder_options<models::BertOptions>(trial, shape);
  options.padding = -1;  // Every row is full.
  return models::make_bert(options);
}

// The sweep reader lets no other names get here.
const std::map<std::string, Network (*)(const TrialSettings&, const TaskShape&)> kNetworks = {
    {"mlp", mlp},           {"tabular", tabular},           {"layers", listed_layers},    {"lenet", lenet},
    {"resnet18", resnet18}, {"mobilenet_v3", mobilenet_v3}, {"transformer", transformer}, {"bert", bert}};

}  // namespace

fused::Task build_task(const TrialSettings& trial, const TaskShape& shape) {
  if (trial.model == "dcgan") {
    return gan_task(models::make_dcgan(
                        {.channels = shape.row[0], .size = shape.row[1], .latent = trial.latent, .width = trial.width}),
                    trial.latent);
  }
  if (trial.model == "pointnet") {
    return pointnet_task(models::make_pointnet({.classes = shape.outputs,
                                                .segments = shape.labels_points,
                                                .width = trial.width,
                                                .dropout = trial.dropout}),
                         trial, shape);
  }
  fused::Task task = supervised_task(kNetworks.at(trial.model)(trial, shape), trial, shape);
  if (trial.l1 > 0) add_l1_penalty(task, "numbers.weight", trial.l1);
  return task;
}

}  // namespace hfta::tuner
