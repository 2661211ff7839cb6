#include "tuner/base/safetensors.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <functional>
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

constexpr std::array<Type, 12> kTypes = {{{"C128", at::kComplexDouble},
                                          {"C64", at::kComplexFloat},
                                          {"F64", at::kDouble},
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

// Reads parts of a file straight to where they belong.
class PartReader {
 public:
  explicit PartReader(const std::filesystem::path& path) : path_(path), stream_(path, std::ios::binary) {
    if (!stream_) throw_file_error({errno, std::generic_category()});
    std::error_code error;
    size_ = std::filesystem::file_size(path, error);
    if (error) throw_file_error(error);
  }

  [[nodiscard]] uint64_t size() const { return size_; }

  void read(uint64_t offset, uint64_t count, void* to) {
    if (count == 0) return;
    if (!stream_.seekg(offset).read(static_cast<char*>(to), count))
      throw_file_error(std::make_error_code(std::errc::io_error));
  }

 private:
  [[noreturn]] void throw_file_error(std::error_code error) const {
    throw CheckpointError(fmt::format(
        "{}: cannot read this checkpoint: {}.\nA database and its folder of checkpoints must be moved together.",
        path_.string(), error.message()));
  }

  std::filesystem::path path_;
  std::ifstream stream_;
  uint64_t size_ = 0;
};

// The tensors' data lies from `start` on.
at::Tensor read_tensor(const json& entry, PartReader& reader, uint64_t start, const std::filesystem::path& path) {
  const auto type = std::ranges::find(kTypes, entry.at("dtype").get<std::string>(), &Type::name);
  if (type == kTypes.end()) damaged(path, "a tensor has an unknown type");
  const auto is_count = [](const json& number) { return number.is_number_unsigned(); };
  if (!std::ranges::all_of(entry.at("shape"), is_count) || !std::ranges::all_of(entry.at("data_offsets"), is_count)) {
    damaged(path, "a tensor's shape and size disagree");
  }
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (end > reader.size() - start) damaged(path, "it is cut short");
  // In floating point, so that a wild shape cannot overflow into a plausible size.
  auto size = static_cast<double>(c10::elementSize(type->type));
  for (const int64_t length : shape) size *= length < 0 ? NAN : static_cast<double>(std::max<int64_t>(length, 1));
  if (size < 0x1p62 && std::ranges::count(shape, 0) > 0) size = 0;  // Even an empty tensor's strides must fit.
  if (begin > end || size != static_cast<double>(end - begin)) damaged(path, "a tensor's shape and size disagree");
  at::Tensor tensor = at::empty(shape, type->type);
  reader.read(start + begin, end - begin, tensor.data_ptr());
  return tensor;
}

TensorFile parse(const std::filesystem::path& path) {
  PartReader reader(path);
  uint64_t length = 0;
  if (reader.size() >= kLengthBytes) reader.read(0, kLengthBytes, &length);
  if (reader.size() < kLengthBytes || length > reader.size() - kLengthBytes) damaged(path, "it is cut short");
  std::string text(length, '\0');
  reader.read(kLengthBytes, length, text.data());
  TensorFile file;
  try {
    const json header = json::parse(text);
    file.metadata = header.at(kMetadataKey).get<decltype(file.metadata)>();
    // Before the tensors, whose meaning a later version may change.
    const std::string version = header.at(kMetadataKey).at(kVersionKey);
    if (version != kVersion) {
      throw CheckpointError(fmt::format(
          "{}: this checkpoint has format version {:?}, and this hfta-tune reads version {}.\nUse a newer hfta-tune.",
          path.string(), version, kVersion));
    }
    uint64_t total = 0;
    for (const auto& [name, entry] : header.items()) {
      if (name == kMetadataKey) continue;
      total += (file.tensors[name] = read_tensor(entry, reader, kLengthBytes + length, path)).nbytes();
      if (total > reader.size()) damaged(path, "its tensors overlap");  // Or a small file could fill the memory.
    }
  } catch (const json::exception&) {
    damaged(path, "its header is not one that hfta-tune wrote");
  }
  return file;
}

// Calls `use` with the file's bytes, in pieces.
void with_pieces(const TensorFile& file, const std::function<void(std::span<const std::string_view>)>& use) {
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
  std::vector<std::string_view> pieces = {{reinterpret_cast<const char*>(&length), kLengthBytes}, text};
  for (const auto& [name, tensor] : ordered) pieces.push_back(bytes_of(tensor));
  use(pieces);
}

}  // namespace

std::string to_safetensors(const TensorFile& file) {
  std::string bytes;
  with_pieces(file, [&](std::span<const std::string_view> pieces) {
    for (const std::string_view piece : pieces) bytes += piece;
  });
  return bytes;
}

void add_safetensors(DurableFiles& files, const std::filesystem::path& path, const TensorFile& file) {
  with_pieces(file, [&](std::span<const std::string_view> pieces) { files.add(path, pieces); });
}

TensorFile read_safetensors(const std::filesystem::path& path) {
  TensorFile file = parse(path);
  if (file.metadata[kChecksumKey] != checksum(file)) damaged(path, "its checksum does not match");
  for (const char* key : {kFrameworkKey, kVersionKey, kChecksumKey}) file.metadata.erase(key);
  return file;
}

}  // namespace hfta::tuner
