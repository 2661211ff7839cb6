#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Numbers as users write them in flags, and read them in messages.
namespace hfta::tuner {

// In decimal, whatever it starts with: 010 is ten.
[[nodiscard]] std::optional<int64_t> whole_number(std::string_view text);

// The bytes in "4GiB", "1.5 GB" or "512m". KB, MB, GB and TB are powers of 1,000. KiB and the like, and a letter alone,
// are powers of 1,024. Empty for anything else, which includes nothing at all and a number with no unit.
[[nodiscard]] std::optional<int64_t> byte_count(std::string_view text);

// "6.5 MiB" or "4.0 GiB".
[[nodiscard]] std::string bytes_text(int64_t bytes);

// "1 row", "2 rows".
[[nodiscard]] std::string counted(size_t count, std::string_view noun);

}  // namespace hfta::tuner
