#include "tuner/base/suggest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "tuner/base/unicode.h"

namespace hfta::tuner {
namespace {

constexpr size_t kLongestName = 200;  // The distance takes quadratic time, and nobody mistypes a paragraph.

std::string normalised(std::string_view name) {
  std::string result = lower_case(std::string(name));
  std::ranges::replace_if(result, [](char c) { return c == '-' || c == ' '; }, '_');
  return result;
}

// How far apart two normalised names are, if they are close at all.
std::optional<size_t> closeness(std::string_view typed, std::string_view valid) {
  const auto [shorter, longer] = std::minmax({typed.size(), valid.size()});
  if (longer > kLongestName) return std::nullopt;
  const size_t distance = edit_distance(typed, valid);
  if (distance <= (longer + 1) / 3 && (distance < shorter || distance == 0)) return distance;
  // "accuracy" for "val_accuracy". This ranks below any typo.
  const bool part = valid.find(typed) != std::string_view::npos || typed.find(valid) != std::string_view::npos;
  if (part && shorter >= 4) return kLongestName + distance;
  return std::nullopt;
}

}  // namespace

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before_last(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(last.begin(), last.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
    std::swap(before_last, last);
    std::swap(last, row);
  }
  return last.back();
}

std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> valid) {
  const std::string typed = normalised(name);
  std::optional<std::string> best;
  size_t best_distance = 0;
  for (const std::string& candidate : valid) {
    const auto distance = closeness(typed, normalised(candidate));
    if (!distance || (best && *distance >= best_distance)) continue;
    best = candidate;
    best_distance = *distance;
  }
  return best;
}

std::string did_you_mean(std::string_view name, std::span<const std::string> valid) {
  const auto nearest = nearest_name(name, valid);
  return nearest ? fmt::format("Did you mean \"{}\"? ", *nearest) : "";
}

std::string shortened(const std::string& text) {
  constexpr size_t kLongest = 60;
  size_t end = std::min(text.size(), kLongest);
  while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;  // Not within a character.
  return text.substr(0, end) + (end < text.size() ? "..." : "");
}

std::string in_quotes(std::string_view text) {
  const std::string start = fmt::format("{:.60}", text);
  return fmt::format("{:?}", start.size() < text.size() ? start + "..." : start);
}

std::string list_names(std::span<const std::string> names, size_t most) {
  if (names.size() <= most) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.first(most), ", "), names.size() - most);
}

}  // namespace hfta::tuner
