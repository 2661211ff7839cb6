#include "tuner/checkpoint/safetensors.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>
#include <vector>

namespace hfta::tuner {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr const char* kVersion = "1";
constexpr const char* kVersionKey = "hfta_version";
constexpr const char* kChecksumKey = "hfta_crc32";
constexpr const char* kFrameworkKey = "format";  // Hugging Face's loaders ask for it.
constexpr const char* kMetadataKey = "__metadata__";
constexpr size_t kLengthBytes = sizeof(uint64_t);

struct Type {
  std::string_view name;
  at::ScalarType type;
};

constexpr std::array<Type, 10> kTypes = {{{"F64", at::kDouble},
                                          {"F32", at::kFloat},
                                          {"F16", at::kHalf},
                                          {"BF16", at::kBFloat16},
                                          {"I64", at::kLong},
                                          {"I32", at::kInt},
                                          {"I16", at::kShort},
                                          {"I8", at::kChar},
                                          {"U8", at::kByte},
                                          {"BOOL", at::kBool}}};

std::string_view type_name(const at::Tensor& tensor) {
  const auto found = std::ranges::find(kTypes, tensor.scalar_type(), &Type::type);
  if (found == kTypes.end()) {
    throw std::invalid_argument(fmt::format("safetensors has no type {}", c10::toString(tensor.scalar_type())));
  }
  return found->name;
}

std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

// Of the contents, not of their layout, so a file that another program saves again stays valid.
std::string checksum(const TensorFile& file) {
  uLong crc = 0;
  const auto add = [&](std::string_view bytes) {
    const uint64_t size = bytes.size();
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(&size), sizeof size);
    if (size > 0) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), size);
  };
  for (const auto& [key, value] : file.metadata) {
    if (key == kChecksumKey) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    add(fmt::format("{} {} {}", name, type_name(tensor), fmt::join(tensor.sizes(), ",")));
    add(bytes_of(tensor));
  }
  return fmt::format("{:08x}", crc);
}

[[noreturn]] void damaged(const std::filesystem::path& path, std::string_view cause) {
  throw CheckpointError(
      fmt::format("{}: this checkpoint is damaged: {}.\nRestore it from a copy.", path.string(), cause));
}

std::string read_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  std::string bytes(error ? 0 : size, '\0');
  if (!error && !std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    error.assign(errno, std::generic_category());
  }
  if (error) {
    throw CheckpointError(fmt::format(
        "{}: cannot read this checkpoint: {}.\nA database and its folder of checkpoints must be moved together.",
        path.string(), error.message()));
  }
  return bytes;
}

at::Tensor read_tensor(const json& entry, std::string_view data, const std::filesystem::path& path) {
  const auto type = std::ranges::find(kTypes, entry.at("dtype").get<std::string>(), &Type::name);
  if (type == kTypes.end()) damaged(path, "a tensor has an unknown type");
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (end > data.size()) damaged(path, "it is cut short");
  // In floating point, so that a wild shape cannot overflow into a plausible size.
  auto size = static_cast<double>(c10::elementSize(type->type));
  for (const int64_t length : shape) size *= length < 0 ? NAN : static_cast<double>(length);
  if (begin > end || size != static_cast<double>(end - begin)) damaged(path, "a tensor's shape and size disagree");
  at::Tensor tensor = at::empty(shape, type->type);
  if (end > begin) std::memcpy(tensor.data_ptr(), data.data() + begin, end - begin);
  return tensor;
}

TensorFile parse(std::string_view bytes, const std::filesystem::path& path) {
  uint64_t length = 0;
  if (bytes.size() >= kLengthBytes) std::memcpy(&length, bytes.data(), kLengthBytes);
  if (bytes.size() < kLengthBytes || length > bytes.size() - kLengthBytes) damaged(path, "it is cut short");
  const std::string_view data = bytes.substr(kLengthBytes + length);
  TensorFile file;
  try {
    const json header = json::parse(bytes.substr(kLengthBytes, length));
    file.metadata = header.at(kMetadataKey).get<decltype(file.metadata)>();
    // Before the tensors, whose meaning a later version may change.
    const std::string version = header.at(kMetadataKey).at(kVersionKey);
    if (version != kVersion) {
      throw CheckpointError(fmt::format(
          "{}: this checkpoint has format version {:?}, and this hfta-tune reads version {}.\nUse a newer hfta-tune.",
          path.string(), version, kVersion));
    }
    for (const auto& [name, entry] : header.items()) {
      if (name != kMetadataKey) file.tensors[name] = read_tensor(entry, data, path);
    }
  } catch (const json::exception&) {
    damaged(path, "its header is not one that hfta-tune wrote");
  }
  return file;
}

}  // namespace

std::string to_safetensors(const TensorFile& file) {
  TensorFile plain{.metadata = file.metadata};
  for (const auto& [name, tensor] : file.tensors) plain.tensors[name] = tensor.cpu().contiguous();
  plain.metadata[kFrameworkKey] = "pt";
  plain.metadata[kVersionKey] = kVersion;
  plain.metadata[kChecksumKey] = checksum(plain);

  // The format allows no gaps, so wide types go first to keep every tensor aligned.
  std::vector<std::pair<std::string, at::Tensor>> ordered(plain.tensors.begin(), plain.tensors.end());
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& entry) { return entry.second.element_size(); });
  json header = {{kMetadataKey, plain.metadata}};
  size_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    json& entry = header[name];
    entry["dtype"] = type_name(tensor);
    entry["shape"] = tensor.sizes().vec();
    entry["data_offsets"] = std::array{offset, offset + tensor.nbytes()};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');

  const uint64_t length = text.size();
  std::string bytes(reinterpret_cast<const char*>(&length), kLengthBytes);
  bytes.reserve(kLengthBytes + length + offset);
  bytes += text;
  for (const auto& [name, tensor] : ordered) bytes += bytes_of(tensor);
  return bytes;
}

TensorFile read_safetensors(const std::filesystem::path& path) {
  TensorFile file = parse(read_bytes(path), path);
  if (file.metadata[kChecksumKey] != checksum(file)) damaged(path, "its checksum does not match");
  for (const char* key : {kFrameworkKey, kVersionKey, kChecksumKey}) file.metadata.erase(key);
  return file;
}

}  // namespace hfta::tuner
