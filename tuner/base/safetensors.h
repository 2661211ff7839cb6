#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include "tuner/base/durable_files.h"

namespace hfta::tuner {

// The contents of a safetensors file (https://github.com/huggingface/safetensors).
struct TensorFile {
  std::map<std::string, at::Tensor> tensors;
  std::map<std::string, std::string> metadata;  // UTF-8. The keys "format", "hfta_version" and "hfta_crc32" are ours.
};

// A file that is missing, cut short, changed since it was written, or from a newer hfta-tune.
class CheckpointError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The file's bytes, with a format version and a checksum added to its metadata.
// Tensors may have any strides and device, and any boolean, integer or real type. Equal contents give equal bytes.
[[nodiscard]] std::string to_safetensors(const TensorFile& file);

// Writes the same bytes, with no copy of them in memory.
void add_safetensors(DurableFiles& files, const std::filesystem::path& path, const TensorFile& file);

// The reverse: new contiguous tensors on the CPU, and the metadata without our keys. Throws CheckpointError, naming
// the file and the cause.
[[nodiscard]] TensorFile read_safetensors(const std::filesystem::path& path);

}  // namespace hfta::tuner
