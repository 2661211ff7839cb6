#include "search/decimal.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace hfta::search {
namespace {

constexpr int64_t kMostUnits = 999'999'999'999'999'999;

// digits * 10^exponent
struct Decimal {
  int64_t digits = 0;
  int exponent = 0;
};

Decimal shortest_decimal(double x) {
  std::array<char, 32> buffer{};
  const char* end = std::to_chars(buffer.begin(), buffer.end(), std::abs(x), std::chars_format::scientific).ptr;
  Decimal result{.exponent = 1};
  const char* at = buffer.data();
  for (; *at != 'e'; ++at) {
    if (*at == '.') continue;
    result.digits = result.digits * 10 + (*at - '0');
    --result.exponent;
  }
  int power = 0;
  std::from_chars(at + (at[1] == '+' ? 2 : 1), end, power);
  result.exponent += power;
  if (x < 0) result.digits = -result.digits;
  return result;
}

}  // namespace

int decimals_of(double x) { return std::max(0, -shortest_decimal(x).exponent); }

std::optional<int64_t> to_units(double x, int decimals) {
  auto [units, exponent] = shortest_decimal(x);
  for (exponent += decimals; exponent > 0; --exponent) {
    if (std::abs(units) > kMostUnits / 10) return std::nullopt;
    units *= 10;
  }
  for (; exponent < 0; ++exponent) units = units / 10 - (units % 10 < 0 ? 1 : 0);
  return units;
}

double from_units(int64_t units, int decimals) {
  const std::string text = fmt::format("{}e-{}", units, decimals);
  double result = 0;
  std::from_chars(text.data(), text.data() + text.size(), result);
  return result;
}

double decimal_multiple(double count, double step) {
  const int decimals = decimals_of(step);
  const auto units = to_units(step, decimals);
  if (!units || !(std::abs(count * static_cast<double>(*units)) < 1e18)) return count * step;
  return from_units(static_cast<int64_t>(count) * *units, decimals);
}

}  // namespace hfta::search
