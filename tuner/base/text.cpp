#include "tuner/base/text.h"

#include <fmt/format.h>
#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <utility>

#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;

// Null for an unknown encoding.
Converter open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open(kUtf8, encoding.c_str());
  return {reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : converter, iconv_close};
}

struct DecodedText {
  std::string text;  // UTF-8. It ends before the first bytes that are invalid in the encoding.
  bool is_complete = false;
};

// `encoding` must be known.
DecodedText to_utf8(std::string bytes, const std::string& encoding) {
  if (encoding == kUtf8 && valid_utf8_length(bytes) == bytes.size()) return {std::move(bytes), true};  // No copy.

  const Converter converter = open_converter(encoding);
  std::string text;
  text.reserve(bytes.size());
  char* in = bytes.data();
  size_t in_left = bytes.size();
  for (std::array<char, 4096> buffer{};;) {
    char* out = buffer.data();
    size_t out_left = buffer.size();
    const bool is_last = in_left == 0;  // A last call with no input flushes the converter.
    const size_t result = iconv(converter.get(), is_last ? nullptr : &in, &in_left, &out, &out_left);
    const bool is_invalid = result == SIZE_MAX && errno != E2BIG;
    text.append(buffer.data(), out);
    if (is_last || is_invalid) break;
  }
  const size_t valid = valid_utf8_length(text);  // Some versions of iconv pass code points beyond Unicode's last.
  const bool is_complete = in_left == 0 && valid == text.size();
  text.resize(valid);
  return {std::move(text), is_complete};
}

using namespace std::string_view_literals;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Files that people mistake for text, by their first bytes.
constexpr auto kBinaryFormats = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"PK\x03\x04", "a zip archive. Unpack it"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook in the old xls format, or with a password. Save it as xlsx or CSV"},
    {"PAR1\x15", "a Parquet file, which can only be a table"},
    {"ARROW1\0"sv, "an Arrow or Feather file. Save it as Parquet or CSV"},
    {"ORC\x0a", "an ORC file. Save it as Parquet or CSV"},
    {"Obj\x01", "an Avro file. Save it as Parquet or CSV"},
    {"\x80\x04\x95", "a Python pickle. Save it as Parquet or CSV"},
    {"\x80\x05\x95", "a Python pickle. Save it as Parquet or CSV"},
    {"<stata_dta>", "a Stata file. Save it as Parquet or CSV"},
    {"$FL2@(#)", "an SPSS file. Save it as CSV"},
    {"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60"sv, "a SAS file. Save it as CSV"},
    {"X\n\0\0\0"sv, "an R data file. Save it as CSV"},
    {"RDX3\nX\n", "an R data file. Save it as CSV"},
    {"%PDF-", "a PDF file. Save the table as CSV"},
    {"\x93NUMPY", "a NumPy array. Convert it to CSV"},
    {"\x89HDF", "an HDF5 file. Convert it to CSV"},
    {"SQLite format 3\0"sv, "an SQLite database. Check the order of the arguments"},
    {"\xfd\x37zXZ", "compressed with xz. Unpack it, or use gzip"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it, or use gzip"},
    {"BZh91AY", "compressed with bzip2. Unpack it, or use gzip"},
});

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

// Stored sweeps that have no `encoding` must read the same text as when they started, or they would not resume. That
// is UTF-16 or UTF-32 if a mark says so, and otherwise UTF-8 in which each invalid byte is Windows-1252.
DecodedText decode_for_first_release(std::string_view bytes) {
  const auto whole = [&](const char* encoding) { return to_utf8(std::string(bytes), encoding); };
  if (bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv)) return whole("utf-32");
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return whole("utf-16");
  std::string text;
  for (size_t valid = 0; (valid = valid_utf8_length(bytes)) < bytes.size(); bytes.remove_prefix(valid + 1)) {
    const DecodedText letter = to_utf8({bytes[valid]}, "windows-1252");
    text.append(bytes.substr(0, valid)).append(letter.is_complete ? letter.text : "\uFFFD");
  }
  return {std::move(text.append(bytes)), true};
}

}  // namespace

// To iconv, no name means the locale's encoding, and "//IGNORE" means that it may drop characters.
bool is_known_encoding(const std::string& name) {
  return !name.empty() && name.find('/') == std::string::npos && open_converter(name) != nullptr;
}

size_t valid_utf8_length(std::string_view bytes) {
  const auto* start = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  utf8proc_ssize_t valid = 0;
  for (utf8proc_int32_t code = 0; valid < std::ssize(bytes);) {
    const auto length = start[valid] < 0x80 ? 1 : utf8proc_iterate(start + valid, std::ssize(bytes) - valid, &code);
    if (length < 0) break;
    valid += length;
  }
  return valid;
}

std::string read_text(const std::filesystem::path& path, const SizeLimit& limit) {
  return decode_text(read_bytes(path, limit), path.string(), limit);
}

std::string read_data_text(const std::filesystem::path& path, const std::string& encoding) {
  return decode_text(read_bytes(path, kTextFileLimit), path.string(), kTextFileLimit, encoding);
}

std::string decode_text(std::string bytes, std::string_view name, const SizeLimit& limit,
                        const std::optional<std::string>& encoding) {
  if (bytes.starts_with(kGzipMagic)) bytes = gunzip(bytes, name, limit);
  for (const auto& [magic, what] : kBinaryFormats) {
    if (bytes.starts_with(magic)) throw InputError(fmt::format("{}: this is not text: it is {}.", name, what));
  }
  const std::string named = encoding.value_or(kUtf8);
  auto [text, is_complete] = named.empty() ? decode_for_first_release(bytes) : to_utf8(std::move(bytes), named);
  unify_line_endings(text);
  if (const size_t end = std::min(text.find('\0'), text.size()); !is_complete || end < text.size()) {
    throw InputError(fmt::format(
        "{}:{}: this line is not text in {}{}.\nSave the file as UTF-8{}.", name,
        1 + std::count(text.data(), text.data() + end, '\n'), named.empty() ? kUtf8 : named,
        end < text.size() ? ": it holds a zero byte" : "",
        encoding ? ", or name its `encoding` under `data`, such as windows-1252, shift_jis or utf-16" : ""));
  }
  while (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\x1a')) text.pop_back();  // The end-of-file mark of old DOS programs.
  return std::move(text);
}

}  // namespace hfta::tuner
