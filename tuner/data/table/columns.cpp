#include "tuner/data/table/columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "search/random.h"
#include "tuner/base/error.h"
#include "tuner/data/table/leaks.h"
#include "tuner/data/table/notation.h"
#include "tuner/data/table/spellings.h"
#include "tuner/data/table/target.h"

namespace hfta::tuner {

Columns parse_columns(std::string_view text, const DataSettings& settings) {
  Table table = parse_table(text, settings);
  take_header(table, settings);
  remove_totals(table);
  const size_t target = find_target(table, settings);
  for (const auto& [origin, file] :
       {std::pair(Origin::kValidation, settings.validation_path), std::pair(Origin::kTest, settings.test_path)}) {
    if (file.empty()) continue;
    append_file(table, settings.locate(file), origin, settings);
    remove_totals(table);
  }
  table.blank(MissingWords(settings));
  infer_notations(table, target, chosen_uses(table, target, settings), settings);
  remove_rows_without_target(table, target, ColumnReader(table, settings));

  ColumnReader reader(table, settings);
  Columns columns{.target = read_target(table, target, reader, settings),
                  .has_header = table.has_header,
                  .width = table.columns.back().number,
                  .has_decimal_commas = settings.decimal ? settings.decimal == ',' : reader.has_decimal_commas()};
  put_positive_last(columns.target, settings);
  for (const auto& [origin, file] : table.other_files) {
    columns.added[origin] = std::ranges::count(table.origins, origin);
    if (columns.added[origin] > 0) continue;
    throw InputError(
        fmt::format("{}: no row has a target, so nothing can be scored on it.\nGive a file with targets.", file));
  }
  note_misspellings(table, table.columns[target], columns.target);
  read_inputs(table, reader, settings, columns);
  columns.notices = std::move(table.notices);
  columns.warnings = std::move(table.warnings);
  std::ranges::move(warn_of_leaks(columns, table.file), std::back_inserter(columns.warnings));
  return columns;
}

std::string fingerprint(const Columns& columns) {
  uint64_t hash = columns.rows();
  for (const auto& [origin, rows] : columns.added)
    hash = search::derive(search::derive(hash, static_cast<uint64_t>(origin)), rows);
  const auto add = [&](const Column& column) {
    hash = search::derive(hash, column.categories.size());
    for (const std::string& part : column.parts) hash = search::derive(hash, part);
    for (const double value : column.values) hash = hash_value(hash, value);
  };
  add(columns.target);
  for (const Column& column : columns.inputs) add(column);
  for (const double key : columns.split_keys) hash = hash_value(hash, key);
  return fmt::format("{:016x}", hash);
}

}  // namespace hfta::tuner
