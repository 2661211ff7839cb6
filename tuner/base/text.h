#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tuner/base/bytes.h"

namespace hfta::tuner {

inline constexpr const char* kUtf8 = "utf-8";

// Whether iconv can decode the encoding of this name.
[[nodiscard]] bool is_known_encoding(const std::string& name);

// The length of the longest prefix that is valid UTF-8.
[[nodiscard]] size_t valid_utf8_length(std::string_view bytes);

// A user's UTF-8 file, with no byte-order mark and with every line ending turned into "\n". It may be gzipped,
// whatever its name. Throws InputError, starting with the path, for a missing or unreadable file, a folder, a damaged
// archive, a binary file, one past the limit, or a line that is not UTF-8.
[[nodiscard]] std::string read_text(const std::filesystem::path& path, const SizeLimit& limit = kTextFileLimit);

// The same for a table or a text to train on, which is in `encoding`: see DataSettings::encoding.
[[nodiscard]] std::string read_data_text(const std::filesystem::path& path, const std::string& encoding);

// Either of those for bytes in memory. `name` stands for them in messages.
[[nodiscard]] std::string decode_text(std::string bytes, std::string_view name, const SizeLimit& limit = kTextFileLimit,
                                      const std::optional<std::string>& encoding = std::nullopt);

}  // namespace hfta::tuner
