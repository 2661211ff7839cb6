#include "tuner/base/numbers.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "tuner/base/unicode.h"

namespace hfta::tuner {
namespace {

// `unit` is in lower case.
std::optional<double> bytes_per_unit(std::string_view unit) {
  if (unit == "b") return 1;
  const size_t place = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (place == std::string_view::npos) return std::nullopt;
  const std::string_view rest = unit.substr(1);
  if (rest == "b") return std::pow(1000, place + 1);
  if (rest.empty() || rest == "i" || rest == "ib") return std::pow(1024, place + 1);
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<int64_t> byte_count(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  std::string unit = lower_case(std::string(end, text.end()));
  std::erase(unit, ' ');
  const double bytes = number * bytes_per_unit(unit).value_or(0);
  if (error != std::errc() || !(bytes >= 1 && bytes < 1e18)) return std::nullopt;
  return std::llround(bytes);
}

std::string bytes_text(int64_t bytes) {
  const double mib = static_cast<double>(bytes) / (1 << 20);
  if (mib < 0.1) return fmt::format("{:.1f} KiB", mib * 1024);
  return mib < 1024 ? fmt::format("{:.1f} MiB", mib) : fmt::format("{:.1f} GiB", mib / 1024);
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace hfta::tuner
