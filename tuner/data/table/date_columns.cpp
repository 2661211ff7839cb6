#include "tuner/data/table/date_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tuner/base/error.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/dates.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

constexpr size_t kRowsForTheTablesOrder = 1000;

// For a missing date, databases write 0000-00-00 and pandas writes NaT.
bool is_missing_date(std::string_view cell) {
  return is_missing_number(cell) || cell.starts_with("0000-00-00") || cell == "NaT";
}

// The date orders that fit a column's cells.
struct OrderCandidates {
  std::vector<DateOrder> best;     // The orders that the most cells fit. Empty if no cell is ambiguous.
  std::optional<size_t> doubtful;  // The first row on whose date those orders disagree.
};

// Nobody expects 01/02/24 to start with its year, or 01.02.2024 with its month, unless it cannot be otherwise.
bool is_customary(DateOrder order, char separator) {
  return order == DateOrder::kYearFirst ? separator == '-' : order == DateOrder::kDayFirst || separator != '.';
}

OrderCandidates find_order_candidates(const Cells& cells, size_t rows) {
  std::map<DateOrder, std::pair<size_t, bool>> fits;  // How many cells, and whether it is customary.
  for (size_t row = 0; row < rows; ++row) {
    const std::optional<WrittenDate> date = parse_date(cells[row]);
    if (!date || date->form == WrittenDate::Form::kClear) continue;
    for (const DateOrder order : kDateOrders) {
      if (date->days(order)) fits[order] = {fits[order].first + 1, is_customary(order, date->separator)};
    }
  }
  std::pair<size_t, bool> most;
  for (const auto& [order, fit] : fits) most = std::max(most, fit);
  OrderCandidates readings;
  for (const auto& [order, fit] : fits) {
    if (fit == most) readings.best.push_back(order);
  }
  for (size_t row = 0; row < rows && readings.best.size() > 1 && !readings.doubtful; ++row) {
    const std::optional<WrittenDate> date = parse_date(cells[row]);
    const auto differs = [&](DateOrder order) { return date->days(order) != date->days(readings.best.front()); };
    if (date && std::ranges::any_of(readings.best, differs)) readings.doubtful = row;
  }
  return readings;
}

std::string settings_for(const std::vector<DateOrder>& orders) {
  std::string text;
  for (const DateOrder order : orders) {
    text += fmt::format("{}`dates: {}`", text.empty() ? "" : " or ", word_for(order, kDateWords));
  }
  return text;
}

}  // namespace

bool holds_dates(const Cells& cells, size_t most_rows) {
  const size_t rows = std::min(cells.size(), most_rows);
  size_t dates = 0, others = 0;
  for (size_t row = 0; row < rows && others * 10 < rows; ++row) {
    if (!is_missing_date(cells[row])) ++(!is_number(cells[row]) && parse_date(cells[row]) ? dates : others);
  }
  return others * 10 < dates + others;
}

DateReader::DateReader(const Table& table, DateOrder order)
    : table_(table), setting_(order == DateOrder::kText ? DateOrder::kAuto : order) {
  std::set<DateOrder> orders;
  for (const TextColumn& column : table.columns) {
    if (!holds_dates(column.cells, kRowsForTheTablesOrder)) continue;
    const OrderCandidates readings =
        find_order_candidates(column.cells, std::min(table.rows(), kRowsForTheTablesOrder));
    if (readings.best.size() == 1) orders.insert(readings.best.front());
  }
  if (orders.size() == 1) of_table_ = *orders.begin();
}

DateOrder DateReader::order_of(const TextColumn& column, DateOrder usual) const {
  if (setting_ != DateOrder::kAuto) return setting_;
  const OrderCandidates readings = find_order_candidates(column.cells, column.cells.size());
  if (readings.best.size() == 1) return readings.best.front();
  for (const DateOrder order : {usual, of_table_}) {
    if (std::ranges::count(readings.best, order) > 0) return order;
  }
  if (!readings.doubtful) return DateOrder::kAuto;
  throw InputError(
      fmt::format("{}: {} in {} can be read as more than one date, and no other row tells which.\n"
                  "Set {} under `data`, or `dates: text` if these are not dates.",
                  table_.place(*readings.doubtful), in_quotes(column.cells[*readings.doubtful]), column.label(),
                  settings_for(readings.best)));
}

Column DateReader::read(const TextColumn& column, DateOrder usual) const {
  const DateOrder order = order_of(column, usual);
  Column result{.name = column.name, .number = column.number, .dates = order};
  result.values.reserve(column.cells.size());
  for (size_t row = 0; row < column.cells.size(); ++row) {
    const std::optional<WrittenDate> date = parse_date(column.cells[row]);
    const std::optional<double> days = date ? date->days(order) : std::nullopt;
    if (date && !days) {
      throw table_.mistake(row, column, fmt::format("is no date in the order {}", word_for(order, kDateWords)),
                           setting_ == order ? "Correct it, or change `dates` under `data`."
                                             : "Write all the column's dates in one order.");
    }
    if (!days && !is_missing_date(column.cells[row])) {
      throw table_.mistake(row, column, "is not a date",
                           "Correct it or, if it means that there is no value, list it in `missing` under `data`.");
    }
    result.values.push_back(days.value_or(std::nan("")));
  }
  return result;
}

}  // namespace hfta::tuner
