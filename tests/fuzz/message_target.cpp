#include <ATen/ops/from_blob.h>

#include <nlohmann/json.hpp>

#include "tests/fuzz/targets.h"
#include "tuner/cluster/messages.h"

namespace hfta::fuzz {

// The body gets a sound file around it, since no fuzzer could guess the checksum.
void message(const std::string& bytes) {
  const auto body = nlohmann::json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (!body.is_object()) throw tuner::CheckpointError("no body");
  std::vector<uint8_t> packed = nlohmann::json::to_cbor(body);
  const at::Tensor tensor = at::from_blob(packed.data(), {std::ssize(packed)}, at::kByte);
  const std::filesystem::path file = scratch_file(
      "m", tuner::to_safetensors({{{"message", tensor}, {"0/weights/w", tensor}}, {{"hfta_protocol", "1"}}}));
  if (body.contains("build")) {
    (void)tuner::read_setup(file);
  } else if (body.contains("slots")) {
    const tuner::Job job = tuner::read_job(file);
    require(job.params.size() == job.slots.size(), "each slot has its parameters");
  } else {
    (void)tuner::read_report(file);
  }
}

}  // namespace hfta::fuzz
