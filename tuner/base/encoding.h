#pragma once

#include <string>
#include <string_view>

namespace hfta::tuner {

inline constexpr const char* kUtf8 = "utf-8";

// Whether iconv can decode the encoding of this name.
[[nodiscard]] bool is_known_encoding(const std::string& name);

// The length of the longest prefix that is valid UTF-8.
[[nodiscard]] size_t valid_utf8_length(std::string_view bytes);

struct DecodedText {
  std::string text;  // UTF-8. It ends before the first bytes that are invalid in the encoding.
  bool is_complete = false;
};

// `encoding` must be known.
[[nodiscard]] DecodedText to_utf8(std::string bytes, const std::string& encoding);

}  // namespace hfta::tuner
