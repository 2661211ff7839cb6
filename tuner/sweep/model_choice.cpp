#include "tuner/sweep/read_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tuner/sweep/catalog.h"

namespace hfta::tuner {
namespace {

const std::map<std::string, DataUse> kUses = {{"mlp", DataUse::kRows},
                                              {"tabular", DataUse::kRows},
                                              {"layers", DataUse::kRows},
                                              {"lenet", DataUse::kImages},
                                              {"resnet18", DataUse::kImages},
                                              {"mobilenet_v3", DataUse::kImages},
                                              {"transformer", DataUse::kNextToken},
                                              {"bert", DataUse::kMaskedTokens},
                                              {"pointnet", DataUse::kClouds},
                                              {"dcgan", DataUse::kGeneration}};

const search::Parameter* model_parameter(const Sweep& sweep) {
  const auto found = std::ranges::find(sweep.search.space, find_spec("model"),
                                       [&](const search::Parameter& one) { return find_spec(sweep, one.name); });
  return found == sweep.search.space.end() ? nullptr : &*found;
}

void check_layer_parameter(const std::string& name, const Node& layers, const Sweep& sweep) {
  const search::Parameter* found = find_parameter(sweep.search.space, name);
  if (found == nullptr) {
    fail(layers, fmt::format("a layer names ${}, which is not a parameter.", name),
         fmt::format("List the values of {} under `parameters`.", name));
  }
  const std::string& place = sweep.places.at("parameters." + name);
  if (found->conditions.size() != 1) {
    fail(place, fmt::format("the layers always need {}, so it cannot have a `when`.", name), "Remove the `when`.");
  }
  const ParameterSpec* usual = find_spec(name);
  if (usual != nullptr && (!usual->belongs_to_models() || models_of(sweep).size() > 1)) {
    fail(place, fmt::format("{} has another meaning in this sweep, so a layer cannot name it.", name),
         "Give the layer a parameter of its own, with a new name.");
  }
}

}  // namespace

std::vector<std::string> models_of(const Sweep& sweep) {
  const search::Parameter* parameter = model_parameter(sweep);
  std::vector<search::Value> values;
  if (parameter != nullptr) {
    values = std::get<search::Choice>(parameter->distribution).values;
    for (const search::Params& params : sweep.search.try_first) {
      if (params.contains(parameter->name)) values.push_back(params.at(parameter->name));
    }
  }
  if (parameter == nullptr || !parameter->conditions.empty()) values.push_back(sweep.defaults.at("model"));
  std::vector<std::string> models;
  for (const search::Value& value : values) {
    if (std::ranges::count(models, search::to_text(value)) == 0) models.push_back(search::to_text(value));
  }
  return models;
}

void settle_models(const Node& root, Sweep& sweep) {
  const std::vector<std::string> models = models_of(sweep);
  const search::Parameter* parameter = model_parameter(sweep);
  const std::string& place = parameter != nullptr ? sweep.places.at("parameters." + parameter->name) : root.place;
  DataSettings& data = *sweep.data;
  data.model = models.front();
  data.use = kUses.at(data.model);
  data.is_embedded = std::ranges::count(models, "tabular") > 0;
  if (data.is_embedded && models.size() > 1) {
    fail(place, "tabular takes its inputs in another form than the other models.", "Give it a sweep of its own.");
  }
  const auto takes_rows = [](DataUse use) {
    return use == DataUse::kRows || use == DataUse::kImages || use == DataUse::kClouds;
  };
  for (const std::string& model : models) {
    const DataUse use = kUses.at(model);
    if (use == data.use || (use == DataUse::kRows && takes_rows(data.use))) continue;
    if (data.use != DataUse::kRows || !takes_rows(use)) {
      fail(place,
           fmt::format("{} and {} learn different things, so their scores cannot be compared.", data.model, model),
           "Give each a sweep of its own.");
    }
    data.model = model;
    data.use = use;
  }

  const Node* layers = root.get("layers");
  if ((std::ranges::count(models, "layers") > 0) != (layers != nullptr)) {
    if (layers != nullptr) fail(*layers, "no trial uses these layers.", "Set `model: layers` under `parameters`.");
    fail(place, "the model is layers, but none are listed.",
         "Add a top-level list, such as `layers: [{linear: 64}, relu]`.");
  }
  if (layers == nullptr) return;
  for (const LayerSettings& layer : sweep.layers) {
    for (const auto& [key, name] : layer.parameters) check_layer_parameter(name, *layers, sweep);
  }
}

void settle_own_model(const Node& root, Sweep& sweep, Remarks& remarks) {
  if (const Node* layers = root.get("layers")) fail(*layers, "no trial uses these layers.", "Remove them.");
  check_own_parameters(root, sweep, remarks);
  const Node& data = *root.find("data");
  sweep.data->model = sweep.own_model->name;
  if (data.get("tokens") != nullptr || data.get("context") != nullptr) sweep.data->use = DataUse::kNextToken;
}

}  // namespace hfta::tuner
