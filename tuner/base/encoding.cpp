#include "tuner/base/encoding.h"

#include <iconv.h>
#include <utf8proc.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

namespace hfta::tuner {
namespace {

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;

// Null for an unknown encoding.
Converter open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open(kUtf8, encoding.c_str());
  return {reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : converter, iconv_close};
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

}  // namespace hfta::tuner
