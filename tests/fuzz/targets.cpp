#include "tests/fuzz/targets.h"

#include <fstream>
#include <stdexcept>

#include "tests/storage/temporary_folder.h"
#include "tuner/base/error.h"
#include "tuner/base/safetensors.h"

namespace hfta::fuzz {

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> kTargets = {
      {"text", text},     {"numbers", numbers},   {"sweep", sweep},           {"layers", layers},   {"query", query},
      {"table", table},   {"new_rows", new_rows}, {"dates", dates},           {"tokens", tokens},   {"array", array},
      {"labels", labels}, {"image", image},       {"checkpoint", checkpoint}, {"message", message}, {"slurm", slurm}};
  return kTargets;
}

bool accepts(Target target, const std::string& bytes) {
  try {
    target(bytes);
    return true;
  } catch (const tuner::InputError&) {
    return false;
  } catch (const tuner::CheckpointError&) {
    return false;
  }
}

void require(bool holds, std::string_view promise) {
  if (!holds) throw std::logic_error("broken promise: " + std::string(promise));
}

std::filesystem::path scratch_file(const std::string& name, std::string_view bytes) {
  static const storage::TemporaryFolder kFolder;
  std::filesystem::path path = kFolder.path() / name;
  std::filesystem::remove(path);  // Some file systems sync a file that is written over.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace hfta::fuzz
