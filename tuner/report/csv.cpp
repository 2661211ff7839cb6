#include "tuner/report/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "tuner/base/text_table.h"
#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

bool could_be_a_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("\t\r\n"), text.size()));
  if (text.find_first_of("=+-@") != 0) return false;
  if (text.find_first_not_of("=+-@*/^<>&%~?!.,:;_ ") == std::string::npos) return false;  // It has no operand.
  return text.find_first_not_of("0123456789.,eE+-%") != std::string::npos || !is_number(text);
}

}  // namespace

std::string csv_cell(const search::Value& value) {
  std::string text = exact_text(value);
  if (std::holds_alternative<std::string>(value) && could_be_a_formula(text)) text.insert(0, 1, '\'');
  // Spreadsheets in some countries split at semicolons.
  if (text.find_first_of(",;\"\n\r\t") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string leaderboard_csv(const Leaderboard& leaderboard, const Selection& selection) {
  std::string csv;
  for (const Field& field : leaderboard.fields) csv += csv_cell(field.name) + ',';
  csv.back() = '\n';
  for (const Standing* standing : selection.standings) {
    for (const Field& field : leaderboard.fields) {
      if (const Cell cell = field.cell(*standing)) csv += csv_cell(*cell);
      csv += ',';
    }
    csv.back() = '\n';
  }
  return csv;
}

}  // namespace hfta::tuner
