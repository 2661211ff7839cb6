#include "tuner/base/text_table.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace hfta::tuner {
namespace {

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

// The bytes of the first character, or 0 if it is a control character or is not UTF-8.
size_t printable_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  const bool is_control = utf8proc_category(code) == UTF8PROC_CATEGORY_CC && code != '\n' && code != '\t';
  return length < 0 || is_control ? 0 : length;
}

// A number, or what our tables print in place of one.
bool is_number_cell(std::string_view cell) {
  double number = 0;
  return cell == "-" || cell == "null" || std::from_chars(cell.begin(), cell.end(), number).ptr == cell.end();
}

}  // namespace

std::string text_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows.front().size(); ++column) {
    std::vector<std::string> cells;
    size_t width = 0;
    bool numbers = true;
    for (const auto& row : rows) {
      if (!cells.empty()) numbers = numbers && is_number_cell(row[column]);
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
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return printable_lines(line);
}

std::string printable_lines(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += text.substr(0, length);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<size_t>(length, 1));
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
