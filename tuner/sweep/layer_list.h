#pragma once

#include <map>
#include <string>
#include <vector>

#include "search/value.h"
#include "tuner/sweep/yaml/node.h"

// The `layers` section, which is the network of `model: layers`.
namespace hfta::tuner {

struct ParameterSpec;

struct LayerSettings {
  std::string kind;                               // "conv", "linear" and so on.
  search::Params values;                          // By key, such as "channels", with the defaults filled in.
  std::map<std::string, std::string> parameters;  // The other keys, each with the parameter that gives its value.
};

using LayerList = std::vector<LayerSettings>;

// Throws InputError.
[[nodiscard]] LayerList read_layers(const Node& node);

// What `read_layers` reads back.
[[nodiscard]] Node layers_node(const LayerList& layers);

// The type of a parameter that the layers name, or null.
[[nodiscard]] const ParameterSpec* find_layer_spec(const LayerList& layers, const std::string& parameter);

// One trial's layers, in which every key has its value, and a `norm` has become the kind that it names.
[[nodiscard]] LayerList with_values(LayerList layers, const search::Params& params);

}  // namespace hfta::tuner
