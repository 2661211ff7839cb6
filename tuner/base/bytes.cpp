#include "tuner/base/bytes.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunk = size_t{1} << 16;

// Sparse data can compress nearly as well as a zip bomb, so the ratio is checked only for a large result.
constexpr uint64_t kAlwaysAllowedBytes = uint64_t{1} << 30;
constexpr uint64_t kMostCompressionRatio = 200;

std::string missing_file_message(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::absolute(path, error).lexically_normal().parent_path();
  std::vector<std::string> neighbours;
  for (fs::directory_iterator it(folder, error); !error && it != fs::directory_iterator(); it.increment(error)) {
    neighbours.push_back(it->path().filename().string());
  }
  if (error) return fmt::format("{}: no such file.\nThere is no folder {}.", path.string(), folder.string());
  std::ranges::sort(neighbours);
  return fmt::format("{}: no such file.\n{}It was looked for in {}.", path.string(),
                     did_you_mean(path.filename().string(), neighbours), folder.string());
}

void check_file_size(uint64_t size, std::string_view name, const SizeLimit& limit) {
  if (size <= limit.bytes) return;
  throw InputError(fmt::format("{}: it holds more than {}, which is the most for {}.\n{}", name,
                               bytes_text(static_cast<int64_t>(limit.bytes)), limit.what, limit.fix));
}

// Calls `use` with each chunk of the unpacked data.
template <typename Use>
void inflate_gzip(std::string_view archive, std::string_view name, const Use& use) {
  std::string_view rest = archive;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, &inflateEnd);
  std::vector<char> chunk(kChunk);
  while (true) {
    const auto offered = static_cast<uInt>(std::min(rest.size(), kChunk));
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(rest.data()));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = kChunk;
    const int status = inflate(&stream, Z_NO_FLUSH);
    rest.remove_prefix(offered - stream.avail_in);
    use(std::string_view(chunk.data(), kChunk - stream.avail_out));
    if (status == Z_STREAM_END) {
      if (rest.find_first_not_of('\0') == std::string_view::npos) return;
      inflateReset(&stream);
    } else if (status != Z_OK) {
      throw InputError(fmt::format("{}: the gzip archive is {}.\nCopy or download it again.", name,
                                   status == Z_BUF_ERROR ? "cut short" : "damaged"));
    }
  }
}

}  // namespace

std::string read_bytes(const fs::path& path, const SizeLimit& limit) {
  const auto failure = [&](int code) {
    if (code == ENOENT) return InputError(missing_file_message(path));
    if (code == EISDIR) return InputError(fmt::format("{}: this is a folder. Name a file in it.", path.string()));
    return InputError(fmt::format("{}: cannot read it: {}.", path.string(), std::generic_category().message(code)));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), &std::fclose);
  if (!file) throw failure(errno);
  std::string bytes;
  std::error_code no_size;  // A pipe has none.
  if (const auto size = fs::file_size(path, no_size); !no_size) {
    check_file_size(size, path.string(), limit);
    bytes.reserve(size);
  }
  std::vector<char> chunk(kChunk);
  while (!std::feof(file.get())) {
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get())) throw failure(errno);
    check_file_size(bytes.size(), path.string(), limit);
  }
  return bytes;
}

void check_unpacked_size(uint64_t size, uint64_t packed, std::string_view name, const SizeLimit& limit) {
  check_file_size(size, name, limit);
  if (size <= kAlwaysAllowedBytes || size / kMostCompressionRatio <= packed) return;
  throw InputError(
      fmt::format("{}: it unpacks to more than {}, which is over {} times its size.\n"
                  "If that is right, unpack it yourself, or save it with no compression.",
                  name, bytes_text(kAlwaysAllowedBytes), kMostCompressionRatio));
}

std::string gunzip(std::string_view archive, std::string_view name, const SizeLimit& limit) {
  // The first pass only measures a large archive, so that refusing one takes little memory.
  constexpr size_t kMostBufferedBytes = size_t{32} << 20;
  std::string text;
  uint64_t size = 0;
  inflate_gzip(archive, name, [&](std::string_view piece) {
    size += piece.size();
    check_unpacked_size(size, archive.size(), name, limit);
    if (size <= kMostBufferedBytes) text += piece;
  });
  if (size == text.size()) return text;
  text.clear();
  text.reserve(size);
  inflate_gzip(archive, name, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace hfta::tuner
