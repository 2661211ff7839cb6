#include "tuner/base/encoding.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string_view>

namespace hfta::tuner {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr char32_t kReplacement = 0xFFFD;

// Bytes 0x80 to 0x9F, where Windows-1252 differs from Latin-1.
constexpr std::u16string_view kWindows1252 = u"€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ";
static_assert(kWindows1252.size() == 32);

bool is_character(char32_t code) { return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF); }

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>((0xFF80U >> following) | (code >> (6 * following))));
  for (int i = following - 1; i >= 0; --i) text.push_back(static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F)));
}

// The length of the valid UTF-8 character that starts the text, or 0.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = (code << 6) | (text[i] & 0x3F);
  }
  const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  return code >= least && is_character(code) ? length : 0;
}

std::string from_bytes(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    const auto byte = static_cast<unsigned char>(bytes[0]);
    text.append(bytes.substr(0, length));
    if (length == 0) append_utf8(text, byte < 0xA0 ? kWindows1252[byte - 0x80] : byte);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

struct WideEncoding {
  size_t unit = 2;  // Bytes.
  bool big_endian = false;
};

std::optional<WideEncoding> wide_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return WideEncoding{4, false};
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return WideEncoding{4, true};
  if (bytes.starts_with("\xff\xfe")) return WideEncoding{2, false};
  if (bytes.starts_with("\xfe\xff")) return WideEncoding{2, true};
  // With no mark, UTF-16 shows in the zero half of each digit and separator.
  const std::string_view start = bytes.substr(0, 4096);
  size_t even_zeros = 0;
  size_t odd_zeros = 0;
  for (size_t i = 0; i < start.size(); ++i) (i % 2 == 0 ? even_zeros : odd_zeros) += start[i] == '\0' ? 1 : 0;
  const auto [few, many] = std::minmax(even_zeros, odd_zeros);
  if (many * 4 > start.size() && few * 10 <= many) return WideEncoding{2, even_zeros > odd_zeros};
  return std::nullopt;
}

std::string from_wide(std::string_view bytes, WideEncoding encoding) {
  const auto unit_at = [&](size_t at) {
    char32_t code = 0;
    for (size_t i = 0; i < encoding.unit && at + encoding.unit <= bytes.size(); ++i) {
      code = (code << 8) | static_cast<unsigned char>(bytes[at + (encoding.big_endian ? i : encoding.unit - 1 - i)]);
    }
    return code;
  };
  std::string text;
  for (size_t at = 0; at + encoding.unit <= bytes.size(); at += encoding.unit) {
    char32_t code = unit_at(at);
    if (encoding.unit == 2 && (code & 0xFC00) == 0xD800 && (unit_at(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit_at(at) & 0x3FF);
    }
    append_utf8(text, is_character(code) ? code : kReplacement);
  }
  return text;
}

}  // namespace

std::string to_utf8(std::string bytes) {
  if (const auto encoding = wide_encoding(bytes)) {
    bytes = from_wide(bytes, *encoding);
  } else if (std::ranges::any_of(bytes, [](char c) { return (c & 0x80) != 0; })) {
    bytes = from_bytes(bytes);
  }
  std::string_view rest = bytes;
  while (rest.starts_with(kUtf8Mark)) rest.remove_prefix(kUtf8Mark.size());
  bytes.erase(0, bytes.size() - rest.size());
  return bytes;
}

}  // namespace hfta::tuner
