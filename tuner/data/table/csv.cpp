#include "tuner/data/table/csv.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

constexpr size_t kSampleRecords = 200;
// A very wide table has a smaller sample.
constexpr size_t kLeastSampleRecords = 10;
constexpr size_t kSampleCells = 1'000'000;

void append_to_cell(std::string& cell, std::string_view text, Record& record) {
  const size_t room = kMostCellBytes - std::min(cell.size(), kMostCellBytes);
  if (text.size() > room) record.has_long_cell = true;
  cell += text.substr(0, room);
}

bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Also trims the no-break spaces that come with text copied from a web page.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  while (!text.empty()) {
    if (is_blank(text.front())) {
      text.remove_prefix(1);
    } else if (is_blank(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

Sample sample_with(std::string_view text, char separator) {
  Sample sample{.separator = separator};
  CsvReader reader(text, separator);
  std::map<size_t, size_t> counts;
  size_t all_cells = 0;
  for (Record record; sample.records.size() < kSampleRecords && reader.next(record);) {
    ++counts[record.cells.size()];
    sample.records.push_back(record);
    all_cells += record.cells.size();
    if (record.has_long_cell || (all_cells > kSampleCells && sample.records.size() >= kLeastSampleRecords)) break;
  }
  size_t most = 0;
  for (const auto& [cells, count] : counts) {
    if (count < most) continue;
    most = count;
    sample.usual_cells = cells;
  }
  return sample;
}

// A score to compare separators by: the number of records of the usual size, and then how many of those have no stray
// quote or trailing separator in a cell.
std::pair<size_t, size_t> regularity(const Sample& sample) {
  const auto badly_cut = [](const std::string& cell) { return cell.ends_with(',') || cell.ends_with(';'); };
  std::pair<size_t, size_t> score;
  for (const Record& record : sample.records) {
    if (sample.usual_cells < 2 || record.cells.size() != sample.usual_cells) continue;
    ++score.first;
    if (!record.has_stray_quote && std::ranges::none_of(record.cells, badly_cut)) ++score.second;
  }
  return score;
}

bool is_inside_numbers(char mark, const Sample& sample) {
  const auto is_text_with_mark = [&](const std::string& cell) {
    return cell.find(mark) != std::string::npos && !is_number(cell);
  };
  return std::ranges::none_of(sample.records.back().cells, is_text_with_mark);
}

}  // namespace

size_t Record::filled() const { return cells.size() - std::ranges::count(cells, std::string_view()); }

size_t Record::extent() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

bool CsvReader::next(Record& record) {
  while (!rest_.empty()) {
    read_record(record);
    if (record.extent() > 0 || record.unclosed_quote != 0 || record.is_too_wide) return true;
  }
  return false;
}

void CsvReader::read_record(Record& record) {
  record.line = line_;
  record.unclosed_quote = 0;
  record.has_stray_quote = record.is_too_wide = record.has_long_cell = false;
  size_t count = 0;
  for (bool more = true; more;) {
    if (count == kMostColumns) {
      record.is_too_wide = true;
      --count;
    }
    if (count == record.cells.size()) record.cells.emplace_back();
    std::string& cell = record.cells[count++];
    cell.clear();
    skip_blanks();
    if (rest_.starts_with('"')) {
      read_quoted(cell, record);
    } else {
      append_to_cell(cell, trimmed(read_plain()), record);
      record.has_stray_quote |= cell.find('"') != std::string::npos;
    }
    if (separator_ == ' ') skip_blanks();
    more = !rest_.empty() && rest_.front() != '\n';
    if (!rest_.empty() && (!more || separator_ != ' ')) rest_.remove_prefix(1);
  }
  record.cells.resize(count);
  ++line_;
}

void CsvReader::read_quoted(std::string& cell, Record& record) {
  const int64_t first_line = line_;
  bool closed = false;
  while (rest_.starts_with('"')) {  // The opening quote, then the second of each doubled one.
    if (closed) append_to_cell(cell, "\"", record);
    const size_t end = rest_.find('"', 1);
    closed = end != std::string_view::npos;
    const std::string_view text = rest_.substr(1, end - 1);
    append_to_cell(cell, text, record);
    line_ += std::ranges::count(text, '\n');
    rest_.remove_prefix(closed ? end + 1 : rest_.size());
  }
  // Text after the closing quote is harmless in `"Big" Jim`. If the cell spans lines, it means that a quote was left
  // open.
  const std::string_view after = read_plain();
  record.has_stray_quote |= !trimmed(after).empty();
  const bool swallowed = line_ > first_line && !trimmed(after).empty();
  if ((!closed || swallowed) && record.unclosed_quote == 0) record.unclosed_quote = first_line;
  append_to_cell(cell, after, record);
  cell = std::string(trimmed(cell));
}

std::string_view CsvReader::read_plain() {
  const std::string_view start = rest_;
  while (!at_end_of_cell()) rest_.remove_prefix(1);
  return start.substr(0, start.size() - rest_.size());
}

void CsvReader::skip_blanks() {
  while (rest_.starts_with(' ') || (rest_.starts_with('\t') && separator_ != '\t')) rest_.remove_prefix(1);
}

bool CsvReader::at_end_of_cell() const {
  return rest_.empty() || rest_[0] == separator_ || rest_[0] == '\n' || (separator_ == ' ' && rest_[0] == '\t');
}

Sample sample_records(std::string_view text, std::optional<char> given) {
  if (given) return sample_with(text, *given);
  Sample best;
  // Commas come last, and so lose ties, because they also occur inside numbers.
  for (const char separator : {'\t', ';', '|', ','}) {
    Sample sample = sample_with(text, separator);
    if (regularity(sample) > regularity(best)) {
      best = std::move(sample);
    } else if (!best.records.empty() && regularity(sample) == regularity(best) && !is_inside_numbers(separator, best)) {
      best.runner_up = separator;
    }
  }
  return best.records.empty() ? sample_with(text, ' ') : best;
}

}  // namespace hfta::tuner
