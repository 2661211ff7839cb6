#include "tuner/sweep/layer_list.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/sweep/catalog.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

constexpr size_t kMostLayers = 10'000;

struct LayerKind {
  std::string name;
  std::vector<ParameterSpec> keys;  // The first is the one that `name: VALUE` sets. One with no fallback is required.
};

// A spec's field only gives its type here.
std::vector<LayerKind> make_layer_kinds() {
  const std::vector<search::Condition> in_layers = {{.name = "model", .values = {"layers"}}};
  const auto whole = [&](const char* name, search::Value fallback, double least = 1) {
    return ParameterSpec{.name = name,
                         .field = &TrialSettings::width,
                         .fallback = std::move(fallback),
                         .limits = {.min = least, .max = 1e9},
                         .conditions = in_layers};
  };
  const auto share = [&](const char* name, double fallback) {
    return ParameterSpec{.name = name,
                         .field = &TrialSettings::dropout,
                         .fallback = fallback,
                         .limits = {.min = 0, .max = 1},
                         .conditions = in_layers};
  };
  const ParameterSpec bias{
      .name = "bias", .field = &TrialSettings::nesterov, .fallback = true, .conditions = in_layers};
  const ParameterSpec function{.name = "name",
                               .field = &TrialSettings::activation,
                               .words = find_spec("activation")->words,
                               .conditions = in_layers};
  const ParameterSpec norm{.name = "name",
                           .field = &TrialSettings::optimizer,
                           .words = {"batch_norm", "group_norm", "layer_norm", "none"},
                           .conditions = in_layers};
  return {{"conv",
           {whole("channels", {}), whole("kernel", int64_t{3}), whole("stride", int64_t{1}),
            whole("padding", int64_t{0}, 0), whole("groups", int64_t{1}), bias}},
          {"max_pool", {whole("kernel", int64_t{2})}},
          {"avg_pool", {whole("kernel", int64_t{2})}},
          {"global_avg_pool"},
          {"flatten"},
          {"linear", {whole("outputs", {})}},
          {"batch_norm", {share("momentum", 0.1)}},
          {"group_norm", {whole("groups", {})}},
          {"layer_norm"},
          {"norm", {norm, whole("groups", int64_t{1}), share("momentum", 0.1)}},
          {"activation", {function}},
          {"dropout", {share("rate", 0.5)}},
          {"channel_dropout", {share("rate", 0.5)}}};
}

const std::vector<LayerKind>& layer_kinds() {
  static const std::vector<LayerKind> kKinds = make_layer_kinds();
  return kKinds;
}

const LayerKind& kind_named(const std::string& name) {
  return *std::ranges::find(layer_kinds(), name, &LayerKind::name);
}

const ParameterSpec& spec_of_key(const LayerSettings& layer, const std::string& key) {
  return *std::ranges::find(kind_named(layer.kind).keys, key, &ParameterSpec::name);
}

void read_layer_keys(const LayerKind& kind, Node given, LayerSettings& layer) {
  if (kind.keys.empty()) {
    if (given.is_null() || (given.is_map() && given.children.empty())) return;
    fail(given, fmt::format("{} has no settings.", kind.name), fmt::format("Write `- {}`.", kind.name));
  }
  if (!given.is_map()) given.set(kind.keys.front().name, Node(given));
  std::vector<std::string> names = item_names(kind.keys);
  check_keys(given, "the layer " + kind.name, names);
  for (const ParameterSpec& key : kind.keys) {
    const Node* value = given.get(key.name);
    if (value == nullptr && std::holds_alternative<std::monostate>(key.fallback)) {
      fail(given, fmt::format("the layer {} has no `{}`.", kind.name, key.name),
           fmt::format("Write `{}: {{{}: VALUE}}`.", kind.name, key.name));
    } else if (value == nullptr) {
      layer.values[key.name] = key.fallback;
    } else if (value->is_scalar() && value->text.starts_with('$')) {
      layer.parameters[key.name] = value->text.substr(1);
    } else if (!value->is_scalar()) {
      fail(*value, fmt::format("{}.{} must be one value, but is {}.", kind.name, key.name, describe(*value)),
           "To try several, write $NAME here, and list them as NAME under `parameters`.");
    } else {
      layer.values[key.name] = read_value(*value, kind.name + "." + key.name, &key);
    }
  }
}

LayerSettings read_layer(const Node& item) {
  if (!item.is_scalar() && !(item.is_map() && item.children.size() == 1)) {
    fail(item, "a layer must be a name, or one name with its settings.",
         "Write it like `- relu`, `- linear: 64` or `- conv: {channels: 16, kernel: 3}`.");
  }
  const Node name =
      item.is_scalar()
          ? item
          : Node{.kind = Node::Kind::kScalar, .text = item.children[0].key, .place = item.children[0].place};
  std::vector<std::string> names = item_names(layer_kinds());
  if (item.is_scalar()) std::ranges::copy(find_spec("activation")->words, std::back_inserter(names));
  const size_t index = read_word(name, "a layer", names);
  if (index >= layer_kinds().size()) return {.kind = "activation", .values = {{"name", names[index]}}};
  LayerSettings layer{.kind = names[index]};
  read_layer_keys(layer_kinds()[index], item.is_scalar() ? Node{.place = item.place} : item.children[0], layer);
  return layer;
}

}  // namespace

LayerList read_layers(const Node& node) {
  if (!node.is_list() || node.children.empty()) {
    fail(node, fmt::format("layers must be a list of at least one layer, but is {}.", describe(node)),
         "Write one `- LAYER` on each line. For the number of an MLP's layers, use the parameter `depth`.");
  }
  if (node.children.size() > kMostLayers) {
    fail(node, fmt::format("there are more than {} layers.", kMostLayers), "Write so deep a model in Python.");
  }
  LayerList layers;
  for (const Node& item : node.children) {
    const LayerSettings& layer = layers.emplace_back(read_layer(item));
    for (const auto& [key, parameter] : layer.parameters) {
      if (find_layer_spec(layers, parameter)->field == spec_of_key(layer, key).field) continue;
      fail(item, fmt::format("${} stands for values of two types.", parameter), "Use a parameter for each.");
    }
  }
  return layers;
}

Node layers_node(const LayerList& layers) {
  Node list{.kind = Node::Kind::kList};
  for (const LayerSettings& layer : layers) {
    search::Params keys = layer.values;
    for (const auto& [key, parameter] : layer.parameters) keys[key] = "$" + parameter;
    list.children.emplace_back().set(layer.kind, to_node(keys));
  }
  return list;
}

const ParameterSpec* find_layer_spec(const LayerList& layers, const std::string& parameter) {
  for (const LayerSettings& layer : layers) {
    for (const auto& [key, name] : layer.parameters) {
      if (name == parameter) return &spec_of_key(layer, key);
    }
  }
  return nullptr;
}

LayerList with_values(LayerList layers, const search::Params& params) {
  for (LayerSettings& layer : layers) {
    for (const auto& [key, parameter] : layer.parameters) layer.values[key] = params.at(parameter);
    layer.parameters.clear();
    if (layer.kind == "norm") layer.kind = search::to_text(layer.values.at("name"));
  }
  return layers;
}

}  // namespace hfta::tuner
