#include "tuner/input/text.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "tuner/input/encoding.h"
#include "tuner/input/error.h"
#include "tuner/input/suggest.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr size_t kChunk = size_t{1} << 16;
constexpr std::string_view kGzipMagic = "\x1f\x8b";

// Files that people mistake for text, by their first bytes.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kBinaryFormats = {{
    {"PK\x03\x04", "a zip archive or a spreadsheet. Unpack it, or save it as CSV"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook. Save it as CSV"},
    {"PAR1\x15", "a Parquet file. Convert it to CSV"},
    {"\x93NUMPY", "a NumPy array. Convert it to CSV"},
    {"\x89HDF", "an HDF5 file. Convert it to CSV"},
    {"SQLite format 3\0"sv, "an SQLite database. Check the order of the arguments"},
    {"\xfd\x37zXZ", "compressed with xz. Unpack it, or use gzip"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it, or use gzip"},
    {"BZh91AY", "compressed with bzip2. Unpack it, or use gzip"},
}};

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

std::string read_bytes(const fs::path& path) {
  const auto failure = [&](int code) {
    if (code == ENOENT) return InputError(missing_file_message(path));
    if (code == EISDIR) return InputError(fmt::format("{}: this is a folder. Name a file in it.", path.string()));
    return InputError(fmt::format("{}: cannot read it: {}.", path.string(), std::generic_category().message(code)));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), &std::fclose);
  if (!file) throw failure(errno);
  std::string bytes;
  std::error_code no_size;  // A pipe has none.
  if (const auto size = fs::file_size(path, no_size); !no_size) bytes.reserve(size);
  std::vector<char> chunk(kChunk);
  while (!std::feof(file.get())) {
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get())) throw failure(errno);
  }
  return bytes;
}

// Reads every member, as `cat a.gz b.gz` and parallel compressors write several.
std::string gunzip(std::string_view rest, std::string_view name) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, &inflateEnd);
  std::string text;
  std::vector<char> chunk(kChunk);
  while (true) {
    const auto offered = static_cast<uInt>(std::min(rest.size(), kChunk));
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(rest.data()));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = kChunk;
    const int status = inflate(&stream, Z_NO_FLUSH);
    rest.remove_prefix(offered - stream.avail_in);
    text.append(chunk.data(), kChunk - stream.avail_out);
    if (status == Z_STREAM_END) {
      if (rest.find_first_not_of('\0') == std::string_view::npos) return text;
      inflateReset(&stream);
    } else if (status != Z_OK) {
      throw InputError(fmt::format("{}: the gzip archive is {}.\nCopy or download it again.", name,
                                   status == Z_BUF_ERROR ? "cut short" : "damaged"));
    }
  }
}

void unify_line_endings(std::string& text) {
  size_t out = text.find('\r');
  if (out == std::string::npos) return;
  for (size_t in = out; in < text.size(); ++in) {
    const bool is_return = text[in] == '\r';
    if (is_return && text[in + 1] == '\n') continue;
    text[out++] = is_return ? '\n' : text[in];
  }
  text.resize(out);
}

}  // namespace

std::string read_text(const fs::path& path) { return decode_text(read_bytes(path), path.string()); }

std::string decode_text(std::string bytes, std::string_view name) {
  if (bytes.starts_with(kGzipMagic)) bytes = gunzip(bytes, name);
  for (const auto& [magic, what] : kBinaryFormats) {
    if (bytes.starts_with(magic)) throw InputError(fmt::format("{}: this is not text: it is {}.", name, what));
  }
  std::string text = to_utf8(std::move(bytes));
  if (text.ends_with('\x1a')) text.pop_back();  // The end-of-file mark of old DOS programs.
  unify_line_endings(text);
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw InputError(fmt::format("{}:{}: this is not text: it holds a zero byte.\nSave it as plain text, in UTF-8.",
                                 name, 1 + std::count(text.data(), text.data() + zero, '\n')));
  }
  return text;
}

}  // namespace hfta::tuner
