#include "tuner/data/table/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <span>

#include "common/spelling.h"
#include "tuner/base/numbers.h"
#include "tuner/data/table/csv.h"

namespace hfta::tuner {
namespace {

bool is_comment(const Record& record, size_t usual_cells) {
  return record.cells[0].starts_with('#') && !is_missing_number(record.cells[0]) && record.cells.size() != usual_cells;
}

// How many records above the table are a title, details of an export, or names of groups of columns.
size_t count_title_records(const Sample& sample, bool may_have_header) {
  size_t fullest = 0;
  for (const Record& record : sample.records) {
    if (record.cells.size() == sample.usual_cells) fullest = std::max(fullest, record.filled());
  }
  const auto is_short = [&](const Record& record) {
    if (is_comment(record, sample.usual_cells)) return true;
    return record.cells.size() < fullest && record.cells.size() * 2 <= fullest + 1 && !is_number(record.cells[0]);
  };
  const auto is_sparse = [&](const Record& record) { return is_short(record) || record.filled() * 2 <= fullest; };
  // A sparse record of the full size could be data, unless names follow it.
  const auto after_sparse = std::ranges::find_if_not(sample.records, is_sparse);
  if (may_have_header && after_sparse != sample.records.end() && std::ranges::none_of(after_sparse->cells, is_number)) {
    return after_sparse - sample.records.begin();
  }
  const auto after_short = std::ranges::find_if_not(sample.records, is_short);
  return after_short == sample.records.end() ? 0 : after_short - sample.records.begin();
}

// A row has `usual` cells. It may have fewer or more if those beyond the first `needed` are empty.
struct Width {
  size_t usual = 0;
  size_t needed = 0;

  [[nodiscard]] bool fits(const Record& record) const {
    return record.cells.size() >= needed && (record.cells.size() == usual || record.extent() <= needed);
  }
};

Width find_width(std::span<const Record> records, size_t usual_cells) {
  Width width{.usual = usual_cells, .needed = records.front().extent()};
  for (const Record& record : records) {
    if (record.cells.size() == usual_cells) width.needed = std::max(width.needed, record.extent());
  }
  return width;
}

// A footer is a line of one cell, such as a source or a row count. With two columns, it may as well be a broken row.
bool is_footer(const Record& record, const Width& width) {
  return record.cells.size() == 1 && width.needed > 2 && !is_number(record.cells[0]);
}

void check_record(const Record& record, const Table& table) {
  if (record.unclosed_quote != 0) {
    throw InputError(fmt::format(
        "{}:{}: a quote opens here and is not closed.\nClose it. A quote inside a quoted cell is written twice.",
        table.file, record.unclosed_quote));
  }
  if (record.is_too_wide) {
    throw InputError(
        fmt::format("{}:{}: this row has more than {} cells, which is the limit.\n"
                    "Keep fewer columns, or save the numbers as a NumPy array.",
                    table.file, record.line, kMostColumns));
  }
  if (record.has_long_cell) {
    throw InputError(
        fmt::format("{}:{}: a cell of this row is longer than {}, which is the limit.\n"
                    "Remove its column or, if it is many cells, set `separator` under `data`.",
                    table.file, record.line, bytes_text(kMostCellBytes)));
  }
}

void check_width(const Record& record, const Width& width, const Table& table) {
  if (width.fits(record)) return;
  const size_t wanted = std::max(width.usual, width.needed);
  const std::string fix =
      record.cells.size() > wanted
          ? fmt::format("Put quotes around any cell that holds a {}.", name_of_mark(table.separator))
          : fmt::format("Keep the {} of a missing value, or remove the row.", name_of_mark(table.separator));
  throw InputError(fmt::format("{}:{}: this row has {}, but the table has {}.\n{}", table.file, record.line,
                               counted(record.cells.size(), "cell"), counted(wanted, "column"), fix));
}

// Adds up what reading takes. A cell is held as its text and where that ends, and later as a double.
class MemoryCount {
 public:
  MemoryCount(Table& table, int64_t limit) : table_(table), limit_(limit) {}

  // Call it before the record is added to the table.
  void add(const Record& record) {
    constexpr size_t kRowBytes = 64;  // Its line, its hash and its place in the split.
    size_t bytes = kRowBytes;
    for (size_t i = 0; i < record.cells.size(); ++i) {
      if (record.cells[i].empty()) continue;
      bytes += std::max(record.cells[i].size() + sizeof(uint32_t), sizeof(double)) - sizeof(double);
      if (!table_.columns[i].cells.all_empty()) continue;
      ++used_columns_;
      bytes += table_.rows() * sizeof(double);
    }
    table_.bytes += static_cast<int64_t>(bytes + used_columns_ * sizeof(double));
    if (table_.bytes <= limit_) return;
    throw InputError(
        fmt::format("{}:{}: by this row the table takes more than {}, which is all the memory left to read it in.\n"
                    "Raise {} if you gave it, or tune on fewer rows or columns.",
                    table_.file, record.line, bytes_text(limit_), spell("memory")));
  }

 private:
  Table& table_;
  int64_t limit_;
  size_t used_columns_ = 0;
};

}  // namespace

void Cells::push_back(std::string_view cell) {
  text_ += cell;
  if (text_.size() > std::numeric_limits<uint32_t>::max()) {
    throw InputError("A column of the data file holds more than 4 GiB of text.\nTune on a sample of its rows.");
  }
  ends_.push_back(static_cast<uint32_t>(text_.size()));
}

void Cells::remove(const std::vector<bool>& rows) {
  Cells kept;
  kept.text_.reserve(text_.size());
  kept.ends_.reserve(ends_.size());
  for (size_t row = 0; row < size(); ++row) {
    if (!rows[row]) kept.push_back((*this)[row]);
  }
  *this = std::move(kept);
}

std::string TextColumn::label() const { return "column " + (name.empty() ? std::to_string(number) : in_quotes(name)); }

std::string Table::place(size_t row) const {
  return fmt::format("{}:{}", origin(row) == Origin::kMain ? file : other_files.at(origin(row)), lines[row]);
}

InputError Table::mistake(size_t row, const TextColumn& column, std::string_view cause, std::string_view fix) const {
  return InputError(
      fmt::format("{}: {} in {} {}.\n{}", place(row), in_quotes(column.cells[row]), column.label(), cause, fix));
}

void Table::blank(const MissingWords& words) {
  if (words.empty()) return;
  for (TextColumn& column : columns) {
    column.cells.rewrite([&](std::string_view cell) { return words.contains(cell) ? "" : cell; });
  }
}

void Table::remove(const std::vector<bool>& rows) {
  for (TextColumn& column : columns) column.cells.remove(rows);
  size_t kept = 0;
  for (size_t row = 0; row < lines.size(); ++row) {
    if (rows[row]) continue;
    if (!origins.empty()) origins[kept] = origins[row];
    lines[kept++] = lines[row];
  }
  if (!origins.empty()) origins.resize(kept);
  lines.resize(kept);
}

Table parse_table(std::string_view text, const DataSettings& settings, size_t least_columns) {
  const std::string file = settings.path.string();
  const Sample sample = sample_records(text, settings.is_converted ? ',' : settings.separator);
  if (sample.records.empty()) throw InputError(fmt::format("{}: the file is empty.\nExport the table again.", file));
  const size_t titles = count_title_records(sample, settings.header.value_or(true));
  const Width width = find_width(std::span(sample.records).subspan(titles), sample.usual_cells);
  Table table{.file = file, .separator = sample.separator, .width = std::max(width.usual, width.needed)};
  if (sample.runner_up) {
    table.notices.push_back(
        fmt::format("{0}: its cells were split at each {1}, but a {2} fits as well. If that is meant, set `separator: "
                    "{2}` under `data`.",
                    file, name_of_mark(sample.separator), name_of_mark(*sample.runner_up)));
  }
  if (titles > 0) {
    table.notices.push_back(
        fmt::format("{}:{}: the table starts here; the text above was skipped.", file, sample.records[titles].line));
  }

  table.bytes = std::ssize(text);
  MemoryCount memory(table, settings.memory);
  for (size_t i = 0; i < table.width; ++i) table.columns.push_back({.number = i + 1});
  CsvReader reader(text, sample.separator);
  Record record;
  std::optional<Record> footer;  // Its first line. If the table goes on below it, it was a broken row.
  for (size_t index = 0; reader.next(record); ++index) {
    check_record(record, table);
    if (index < titles || is_comment(record, width.usual)) continue;
    if (!width.fits(record) && is_footer(record, width) && table.rows() > 1) {
      if (!footer) footer = record;
      continue;
    }
    check_width(footer ? *footer : record, width, table);
    memory.add(record);
    // A spreadsheet may write thousands of empty columns, which take no memory this way.
    for (size_t i = 0; i < record.cells.size(); ++i) {
      if (record.cells[i].empty()) continue;
      table.columns[i].cells.pad(table.rows());
      table.columns[i].cells.push_back(record.cells[i]);
    }
    table.lines.push_back(record.line);
  }
  if (footer) {
    table.notices.push_back(fmt::format("{}:{}: the table ends above {}; the text from there on was skipped.", file,
                                        footer->line, in_quotes(footer->cells[0])));
  }
  std::erase_if(table.columns, [](const TextColumn& column) { return column.cells.all_empty(); });
  for (TextColumn& column : table.columns) column.cells.pad(table.rows());
  if (table.columns.size() < least_columns) {
    throw InputError(
        fmt::format("{}:{}: the table has only one column.\nIt needs inputs and a target, separated by commas, "
                    "semicolons or tabs, or by what `separator` under `data` says.",
                    file, sample.records[titles].line));
  }
  return table;
}

void remove_totals(Table& table) {
  const Cells& labels = table.columns.front().cells;
  const size_t last = table.rows() - 1;
  const std::string label = folded(labels[last]);
  if (last == 0 || !(label == "total" || label == "totals" || label == "total:" || label == "grandtotal")) return;
  for (size_t row = 0; row < last; ++row) {
    if (labels[row] == labels[last]) return;
  }
  table.notices.push_back(fmt::format("{}: left out this row of totals.", table.place(last)));
  std::vector<bool> rows(last);
  rows.push_back(true);
  table.remove(rows);
}

}  // namespace hfta::tuner
