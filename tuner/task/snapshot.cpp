#include "tuner/task/snapshot.h"

#include <array>
#include <string_view>
#include <utility>

namespace hfta::tuner {
namespace {

using Part = std::vector<fused::NamedTensor> Snapshot::*;

constexpr std::array<std::pair<std::string_view, Part>, 3> kParts = {
    {{"weights/", &Snapshot::weights}, {"latest/", &Snapshot::latest}, {"training/", &Snapshot::training}}};

}  // namespace

int64_t Snapshot::bytes() const {
  int64_t bytes = 0;
  for (const auto& [prefix, part] : kParts) {
    for (const auto& [name, tensor] : this->*part) bytes += static_cast<int64_t>(tensor.nbytes());
  }
  return bytes;
}

TensorFile to_file(const Snapshot& snapshot) {
  TensorFile file;
  for (const auto& [prefix, part] : kParts) {
    for (const auto& [name, tensor] : snapshot.*part) file.tensors.emplace(std::string(prefix) + name, tensor);
  }
  return file;
}

Snapshot to_snapshot(const TensorFile& file) {
  Snapshot snapshot;
  for (const auto& [name, tensor] : file.tensors) {
    for (const auto& [prefix, part] : kParts) {
      if (name.starts_with(prefix)) (snapshot.*part).push_back({name.substr(prefix.size()), tensor});
    }
  }
  return snapshot;
}

Snapshot read_snapshot(const std::filesystem::path& path) { return to_snapshot(read_safetensors(path)); }

}  // namespace hfta::tuner
