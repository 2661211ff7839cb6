#include "tuner/report/leaderboard_csv.h"

#include "tuner/report/text_table.h"

namespace hfta::tuner {
namespace {

void append_cell(std::string& csv, const search::Value& value) {
  std::string text = exact_text(value);
  if (std::holds_alternative<std::string>(value) && text.find_first_of("=+-@\t\r") == 0) text.insert(0, 1, '\'');
  // Spreadsheets in some countries split at semicolons.
  if (text.find_first_of(",;\"\n\r\t") == std::string::npos) {
    csv += text;
    return;
  }
  csv += '"';
  for (const char c : text) csv.append(c == '"' ? 2 : 1, c);
  csv += '"';
}

}  // namespace

std::string leaderboard_csv(const Leaderboard& leaderboard, const Selection& selection) {
  std::string csv;
  for (const Field& field : leaderboard.fields) {
    append_cell(csv, field.name);
    csv += ',';
  }
  csv.back() = '\n';
  for (const Standing* standing : selection.standings) {
    for (const Field& field : leaderboard.fields) {
      if (const Cell cell = field.cell(*standing)) append_cell(csv, *cell);
      csv += ',';
    }
    csv.back() = '\n';
  }
  return csv;
}

}  // namespace hfta::tuner
