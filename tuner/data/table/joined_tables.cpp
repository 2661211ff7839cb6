#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tuner/base/error.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/table.h"
#include "tuner/data/table/table_file.h"

namespace hfta::tuner {
namespace {

// Finds a table's columns in another, one after another.
class ColumnMatcher {
 public:
  ColumnMatcher(const Table& table, const Table& other) : table_(table), other_(other) {
    for (const TextColumn& column : other.columns) {
      exact_[column.name].columns.push_back(&column);
      alike_[folded(column.name)].columns.push_back(&column);
    }
  }

  // Null for a column with no name that is empty in `other`. Of columns with equal names, the n-th matches the n-th.
  const TextColumn* next(const TextColumn& column) {
    if (!table_.has_header) {
      const auto found = std::ranges::lower_bound(other_.columns, column.number, {}, &TextColumn::number);
      return found != other_.columns.end() && found->number == column.number ? &*found : nullptr;
    }
    Named& exact = exact_[column.name];
    Named& alike = alike_[folded(column.name)];
    const Named& named = exact.columns.empty() ? alike : exact;
    const size_t earlier = named.asked;
    ++exact.asked;
    ++alike.asked;
    if (earlier < named.columns.size()) return named.columns[earlier];
    throw InputError(fmt::format("{}: it has no {}, which {} has.\nGive it the same header, and the target too.",
                                 other_.file, column.label(), table_.file));
  }

 private:
  struct Named {
    std::vector<const TextColumn*> columns;
    size_t asked = 0;
  };

  const Table& table_;
  const Table& other_;
  std::map<std::string, Named> exact_, alike_;
};

}  // namespace

void append_file(Table& table, const std::filesystem::path& file, Origin origin, DataSettings settings) {
  settings.path = file;
  settings.header = table.has_header;
  settings.memory -= table.bytes;
  const std::string text = read_table_text(settings);
  Table other = parse_table(text, settings);
  take_header(other, settings);
  if (!table.has_header && other.columns.back().number != table.columns.back().number) {
    throw InputError(fmt::format("{}: it has {} columns, but {} has {}.\nGive both the same columns.", other.file,
                                 other.columns.back().number, table.file, table.columns.back().number));
  }
  table.bytes += other.bytes;
  ColumnMatcher matcher(table, other);
  for (TextColumn& column : table.columns) {
    const TextColumn* added = matcher.next(column);
    for (size_t row = 0; row < other.rows(); ++row) column.cells.push_back(added != nullptr ? added->cells[row] : "");
  }
  table.origins.resize(table.rows(), Origin::kMain);
  table.lines.insert(table.lines.end(), other.lines.begin(), other.lines.end());
  table.origins.resize(table.rows(), origin);
  table.other_files[origin] = other.file;
  table.notices.insert(table.notices.end(), other.notices.begin(), other.notices.end());
}

}  // namespace hfta::tuner
