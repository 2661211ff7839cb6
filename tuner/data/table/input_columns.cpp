#include "tuner/data/table/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/column_kinds.h"
#include "tuner/data/table/date_columns.h"
#include "tuner/data/table/parts.h"
#include "tuner/data/table/spellings.h"
#include "tuner/data/table/target.h"
#include "tuner/data/table/values.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

constexpr size_t kMostSparseCategories = 100;  // More need kLeastRowsPerCategory, on average.
constexpr size_t kLeastRowsPerCategory = 4;
constexpr size_t kMostOneHotCategories = 1000;
constexpr size_t kMostCategories = 10'000;  // For a model that embeds them, or if the settings ask for them.
constexpr size_t kLeastEmbeddedCategories = 33;
constexpr int64_t kMostInputs = 1'000'000;
constexpr size_t kAlwaysFewCategories = 10;
constexpr size_t kNamesInANotice = 8;

const TextColumn& find_input(const Table& table, size_t target_number, const std::string& name, std::string_view key,
                             const DataSettings& settings) {
  const TextColumn& text = table.columns[find_column(table, name, fmt::format("for `{}`", key), settings)];
  if (text.number != target_number) return text;
  throw InputError(
      fmt::format("{}`{}` names {}, which is the target.\nName another column. `task` says what the target holds.",
                  settings.at(), key, text.label()));
}

// Rows with no value are each a group of their own.
std::vector<double> number_groups(const Column& column) {
  std::vector<double> numbers(column.categories.size(), -1);
  std::vector<double> groups;
  groups.reserve(column.values.size());
  for (double count = 0; const double value : column.values) {
    if (!std::isnan(value) && numbers[static_cast<size_t>(value)] < 0) numbers[static_cast<size_t>(value)] = count++;
    groups.push_back(std::isnan(value) ? count++ : numbers[static_cast<size_t>(value)]);
  }
  return groups;
}

class InputReader {
 public:
  InputReader(Table& table, ColumnReader& reader, const DataSettings& settings, Columns& columns)
      : table_(table), reader_(reader), dates_(table, settings.dates), settings_(settings), columns_(columns) {
    const size_t target = columns.target.number;
    chosen_ = chosen_uses(table, std::ranges::find(table.columns, target, &TextColumn::number) - table.columns.begin(),
                          settings);
    if (settings.order_by)
      columns.split_keys = read_order(find_input(table, target, *settings.order_by, "order_by", settings));
    if (settings.group_by) {
      const TextColumn& text = find_input(table, target, *settings.group_by, "group_by", settings);
      columns.split_keys = number_groups(reader.read_levels(text));
      group_ = text.number;
    }
  }

  void read_all() {
    for (TextColumn& text : table_.columns) {
      if (text.number == columns_.target.number) {
        add_target();
      } else {
        read_one(text);
      }
      text.cells = {};  // Lowers the peak of memory.
    }
    if (columns_.inputs.empty()) {
      throw InputError(fmt::format("{}{}: no column is left to learn from. Add one of numbers or categories.",
                                   table_.notices.empty() ? "" : table_.notices.back() + "\n", table_.file));
    }
    note("text became categories", texts_);
    note("dates became numbers", days_);
    note("missing values became the training rows' mean, or no category", gaps_);
  }

 private:
  [[nodiscard]] bool infers(Inference what) const { return settings_.infer.contains(what); }

  [[nodiscard]] bool has_too_many(size_t categories, size_t rows) const {
    if (categories <= kMostSparseCategories) return categories > kAlwaysFewCategories && categories * 2 > rows;
    return !infers(Inference::kManyCategories) || categories * kLeastRowsPerCategory > rows ||
           categories > (settings_.is_embedded ? kMostCategories : kMostOneHotCategories);
  }

  Column infer_and_read(const TextColumn& text) {
    if (settings_.dates != DateOrder::kText && holds_dates(text.cells)) return dates_.read(text);
    if (!infers(Inference::kCodes) || !holds_codes(text)) return reader_.read(text);
    table_.notices.push_back(
        fmt::format("{}: {} holds codes. If they are amounts, set it to `number` in `columns` under `data`.",
                    table_.file, text.label()));
    return reader_.read_levels(text);
  }

  // A random split would score a model on days whose neighbours it has seen.
  void follow_time_order(const Column& column) {
    const bool has_own_split = settings_.in_order || settings_.group_by || !table_.other_files.empty();
    if (has_own_split || columns_.time_column || !infers(Inference::kTimeOrder) || !is_in_time_order(column)) return;
    columns_.time_column = column.name.empty() ? std::to_string(column.number) : column.name;
    columns_.split_keys = column.values;
    table_.notices.push_back(fmt::format(
        "{}: the rows follow the dates of {}, so models are scored on the latest rows. If new rows will not be later "
        "ones, set `split: random` under `data`.",
        table_.file, column.label()));
  }

  std::vector<double> read_order(const TextColumn& text) {
    const auto chosen = chosen_.find(text.number);
    const bool is_date = holds_dates(text.cells) || (chosen != chosen_.end() && chosen->second == ColumnUse::kDate);
    Column column = is_date ? dates_.read(text) : reader_.read_numbers(text, "`order_by` needs numbers or dates.");
    for (size_t row = 0; row < table_.rows(); ++row) {
      if (!std::isnan(column.values[row]) || table_.origin(row) != Origin::kMain) continue;
      throw table_.mistake(row, text, "gives the row no place in the order", "Fill it in, or remove the row.");
    }
    return std::move(column.values);
  }

  Column read_as(const TextColumn& text, ColumnUse use) {
    if (use == ColumnUse::kDate) return dates_.read(text);
    if (use == ColumnUse::kNumber) return reader_.read_numbers(text);
    Column column = reader_.read_levels(text);
    if (column.categories.size() <= kMostCategories) return column;
    throw InputError(
        fmt::format("{}{} has {} different values, and the most for categories is {}.\n"
                    "Set it to `ignore` in `columns`, or merge its rare values.",
                    settings_.at(), text.label(), column.categories.size(), kMostCategories));
  }

  void read_one(const TextColumn& text) {
    const auto chosen = chosen_.find(text.number);
    const bool is_chosen = chosen != chosen_.end();
    if (is_chosen && chosen->second == ColumnUse::kIgnore) return leave_out(text, "`columns` says so", false);
    if (!is_chosen && text.number == group_) return leave_out(text, "it names the groups of the split");

    Column column = is_chosen ? read_as(text, chosen->second) : infer_and_read(text);
    const size_t present = column.values.size() - column.missing();
    const size_t categories = column.categories.size();
    if (present == 0) return leave_out(text, "it has no values");
    // In a sorted table, an identifier gives the target away.
    if (!is_chosen && is_named_identifier(column, table_.has_header)) return leave_out(text, "it is an identifier");
    const bool is_only_input = table_.columns.size() == 2;
    if (!is_chosen && !is_only_input && infers(Inference::kIdentifiers) && has_values_of_identifier(column)) {
      return leave_out(
          text, "its numbers are an identifier's. If they are amounts, set it to `number` in `columns` under `data`");
    }
    add_to_hashes(column);  // Rows that differ only in free text are not duplicates.
    if (!is_chosen && has_too_many(categories, present)) {
      return leave_out(
          text, fmt::format("its {} different texts in {} rows are too many for categories", categories, present));
    }
    note_misspellings(table_, text, column);
    follow_time_order(column);
    column.is_embedded = settings_.is_embedded && categories >= kLeastEmbeddedCategories;
    if (column.dates && infers(Inference::kDateParts)) column.parts = date_parts(column);
    if (settings_.is_embedded && categories == 0 && column.missing() > 0) column.parts.emplace_back(kMissingPart);
    add_input(text, std::move(column));
  }

  void add_input(const TextColumn& text, Column column) {
    inputs_ += column.inputs();
    if (inputs_ > kMostInputs) {
      throw InputError(
          fmt::format("{}: with {}, the columns become more than {} inputs, which is the limit.\n"
                      "Each category is an input: keep fewer columns of text.",
                      table_.file, text.label(), kMostInputs));
    }
    const std::string name = text.name.empty() ? text.label() : in_quotes(text.name);
    if (!column.categories.empty()) texts_.push_back(fmt::format("{} ({})", name, column.categories.size()));
    if (column.dates) days_.push_back(name);
    if (const size_t missing = column.missing()) gaps_.push_back(fmt::format("{} ({})", name, missing));
    columns_.decisions.push_back({.number = static_cast<int64_t>(text.number),
                                  .name = text.name,
                                  .use = word_for(column.use(), kColumnWords),
                                  .inputs = column.inputs(),
                                  .missing = static_cast<int64_t>(column.missing()),
                                  .detail = summary_of(column, text)});
    columns_.inputs.push_back(std::move(column));
  }

  void add_target() {
    const Column& target = columns_.target;
    const TextColumn& text = *std::ranges::find(table_.columns, target.number, &TextColumn::number);
    add_to_hashes(target);
    columns_.decisions.push_back({.number = static_cast<int64_t>(target.number),
                                  .name = target.name,
                                  .use = "target",
                                  .detail = summary_of(target, text)});
  }

  void leave_out(const TextColumn& text, const std::string& reason, bool is_news = true) {
    if (is_news) table_.notices.push_back(fmt::format("{}: left out {}: {}.", table_.file, text.label(), reason));
    columns_.decisions.push_back({.number = static_cast<int64_t>(text.number),
                                  .name = text.name,
                                  .use = word_for(ColumnUse::kIgnore, kColumnWords),
                                  .detail = reason});
  }

  void add_to_hashes(const Column& column) {
    columns_.row_hashes.resize(column.values.size());
    for (size_t row = 0; uint64_t& hash : columns_.row_hashes) hash = hash_value(hash, column.values[row++]);
  }

  // Its categories, or its least and greatest value as the file has them.
  static std::string summary_of(const Column& column, const TextColumn& text) {
    std::vector<std::string> names;
    for (const std::string& category : column.categories) names.push_back(in_quotes(category));
    if (!names.empty()) return list_names(names, kNamesInANotice);
    size_t least = 0, most = 0;
    for (size_t row = 0; row < column.values.size(); ++row) {
      if (std::isnan(column.values[least]) || column.values[row] < column.values[least]) least = row;
      if (std::isnan(column.values[most]) || column.values[row] > column.values[most]) most = row;
    }
    if (!column.dates) return fmt::format("{} to {}", column.values[least], column.values[most]);
    const std::string order = column.dates == DateOrder::kAuto ? "" : ", " + word_for(*column.dates, kDateWords);
    return fmt::format("{:.40} to {:.40}{}", text.cells[least], text.cells[most], order);
  }

  void note(std::string_view what, const std::vector<std::string>& names) {
    if (names.empty()) return;
    table_.notices.push_back(fmt::format("{}: {}: {}.", table_.file, what, list_names(names, kNamesInANotice)));
  }

  Table& table_;
  ColumnReader& reader_;
  DateReader dates_;
  const DataSettings& settings_;
  Columns& columns_;
  std::map<size_t, ColumnUse> chosen_;  // By a column's number.
  size_t group_ = 0;
  int64_t inputs_ = 0;
  std::vector<std::string> texts_, days_, gaps_;  // For notices.
};

}  // namespace

std::map<size_t, ColumnUse> chosen_uses(const Table& table, size_t target, const DataSettings& settings) {
  std::map<size_t, ColumnUse> chosen;
  for (const auto& [name, use] : settings.columns) {
    chosen[find_input(table, table.columns[target].number, name, "columns", settings).number] = use;
  }
  return chosen;
}

void read_inputs(Table& table, ColumnReader& reader, const DataSettings& settings, Columns& columns) {
  InputReader(table, reader, settings, columns).read_all();
}

}  // namespace hfta::tuner
