#pragma once

#include "tuner/data/table/table.h"
#include "tuner/data/table/values.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Whether over nine in ten of the cells that have a value are dates. Numbers never count as dates here.
[[nodiscard]] bool holds_dates(const Cells& cells, size_t most_rows = SIZE_MAX);

// Reads the dates of one table, which must outlive it, as days since 1970.
class DateReader {
 public:
  // `order` is the setting.
  DateReader(const Table& table, DateOrder order);

  // Whether 01/02/2024 starts with its day is decided by the setting, the column's other cells, `usual`, or the table's
  // other columns, in that order. Throws InputError if none of them tells, and for a cell that is not a date.
  [[nodiscard]] Column read(const TextColumn& column, DateOrder usual = DateOrder::kAuto) const;

 private:
  [[nodiscard]] DateOrder order_of(const TextColumn& column, DateOrder usual) const;

  const Table& table_;
  DateOrder setting_;
  DateOrder of_table_ = DateOrder::kAuto;  // That of the columns whose first rows tell, if they agree.
};

}  // namespace hfta::tuner
