#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tuner/base/size_limit.h"

namespace hfta::tuner {

// A user's text file as valid UTF-8, with no byte-order mark and with every line ending turned into "\n".
// The file may be gzipped, whatever its name, and in UTF-8, UTF-16 or Windows-1252 (which covers Latin-1).
// Throws InputError, starting with the path, for a missing or unreadable file, a folder, a damaged archive, a binary
// file or one past the limit.
[[nodiscard]] std::string read_text(const std::filesystem::path& path, const SizeLimit& limit = kTextFileLimit);

// The same for bytes in memory. `name` stands for them in messages.
[[nodiscard]] std::string decode_text(std::string bytes, std::string_view name,
                                      const SizeLimit& limit = kTextFileLimit);

}  // namespace hfta::tuner
