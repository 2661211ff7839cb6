#pragma once

#include <cstdint>
#include <optional>

// Arithmetic on numbers as people write them, so that 3 * 0.1 is 0.3.
namespace hfta::search {

// The digits after the point in the shortest decimal that reads back as x, which is finite.
[[nodiscard]] int decimals_of(double x);

// That decimal times 10^decimals, rounded down. Empty if it has more than 18 digits.
[[nodiscard]] std::optional<int64_t> to_units(double x, int decimals);

// The double nearest to units / 10^decimals.
[[nodiscard]] double from_units(int64_t units, int decimals);

// count * step, in decimal if that fits in 18 digits. `count` is a whole number.
[[nodiscard]] double decimal_multiple(double count, double step);

}  // namespace hfta::search
