#include "tuner/task/model_file.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/sweep/yaml/scalars.h"
#include "tuner/sweep/yaml/yaml.h"

namespace hfta::tuner {
namespace {

std::string prefix_of_model(size_t index) { return index == 0 ? "" : fmt::format("model{}/", index); }

// What reading new rows and building the models need.
Sweep without_places(Sweep sweep) {
  sweep.data->path = sweep.data->path.filename();
  for (const auto& [key, file] : kOtherFiles) (*sweep.data).*file = ((*sweep.data).*file).filename();
  if (sweep.own_model) sweep.own_model->file = sweep.own_model->file.filename();
  sweep.slurm = {};
  return sweep;
}

}  // namespace

TensorFile to_file(const ModelSet& set) {
  TensorFile file{.metadata = {{"settings", to_json(without_places(set.sweep))}}};
  std::vector<double> weights;
  for (const TrainedModel& model : set.models) {
    const std::string prefix = prefix_of_model(weights.size());
    for (const auto& [name, tensor] : model.file.tensors) file.tensors[prefix + name] = tensor;
    for (const auto& [key, text] : model.file.metadata) {
      if (prefix.empty() || file.metadata[key] != text) file.metadata[prefix + key] = text;
    }
    file.metadata[prefix + "params"] = to_json(model.params);
    weights.push_back(model.weight);
  }
  file.metadata["weights"] = nlohmann::json(weights).dump();
  return file;
}

ModelSet read_model_file(const std::filesystem::path& path) {
  TensorFile file;
  try {
    file = read_safetensors(path);
  } catch (const CheckpointError& error) {
    throw InputError(error.what());
  }
  if (!file.metadata.contains("settings")) {
    throw InputError(fmt::format("{}: it has weights, but not the settings that they need.\nWrite it anew with {}.",
                                 path.string(), spelling.command("export")));
  }
  ModelSet set{.sweep = sweep_from_json(file.metadata.at("settings"), path.string())};
  for (const double weight : nlohmann::json::parse(file.metadata.at("weights"))) {
    const std::string prefix = prefix_of_model(set.models.size());
    TrainedModel& model = set.models.emplace_back(TrainedModel{.weight = weight});
    const Node params = parse_yaml(file.metadata.at(prefix + "params"), [&](int) { return path.string(); });
    for (const Node& value : params.children) model.params[value.key] = read_untyped(value);
    for (const std::string key : {"model", "preprocessing", "trial"}) {
      model.file.metadata[key] = file.metadata.at(file.metadata.contains(prefix + key) ? prefix + key : key);
    }
    for (const auto& [name, tensor] : file.tensors) {
      const bool is_of_another = prefix.empty() && name.starts_with("model") && name.find('/') != std::string::npos;
      if (name.starts_with(prefix) && !is_of_another) model.file.tensors[name.substr(prefix.size())] = tensor;
    }
  }
  return set;
}

}  // namespace hfta::tuner
