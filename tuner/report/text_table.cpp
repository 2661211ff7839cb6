#include "tuner/report/text_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/data/cells.h"

namespace hfta::tuner {
namespace {

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string text_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows.front().size(); ++column) {
    std::vector<std::string> cells;
    size_t width = 0;
    bool numbers = true;
    for (const auto& row : rows) {
      if (!cells.empty()) numbers = numbers && (is_number(row[column]) || is_missing_number(row[column]));
      cells.push_back(printable(row[column]));
      width = std::max(width, count_characters(cells.back()));
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::string padding(width - count_characters(cells[row]), ' ');
      lines[row] += (numbers ? padding + cells[row] : cells[row] + padding) + "  ";
    }
  }
  std::string text;
  for (const std::string& line : lines) text.append(line, 0, line.find_last_not_of(' ') + 1) += '\n';
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '\n' || c == '\t') {
      result += ' ';
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      result += fmt::format("\\x{:02x}", c);
    } else {
      result += c;
    }
  }
  return result;
}

std::string exact_text(const search::Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || std::isfinite(*real)) return search::to_text(value);
  return std::isnan(*real) ? "NaN" : *real > 0 ? "Infinity" : "-Infinity";
}

std::string metric_text(double value) {
  if (!std::isfinite(value)) return exact_text(value);
  const bool ordinary = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e7);
  return ordinary ? fmt::format("{:.4f}", value) : fmt::format("{:.2e}", value);
}

std::string parameter_text(const search::Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || !std::isfinite(*real)) return exact_text(value);
  // A value that someone typed, such as 0.99999, stays as it is.
  const std::string exact = exact_text(value);
  return exact.size() <= 8 ? exact : fmt::format("{:.4g}", *real);
}

}  // namespace hfta::tuner
