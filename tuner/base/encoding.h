#pragma once

#include <string>

namespace hfta::tuner {

// Valid UTF-8, without a byte-order mark, from text in UTF-8, UTF-16, UTF-32 or Windows-1252. The last is decided byte
// by byte, so a file that was pasted together from two encodings reads well too.
[[nodiscard]] std::string to_utf8(std::string bytes);

}  // namespace hfta::tuner
