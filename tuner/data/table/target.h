#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tuner/data/table/table.h"
#include "tuner/data/table/values.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// The index in `table.columns` of the column with that name or number. Throws InputError if there is not exactly one.
// `purpose` ends the message, as "to be the target" does.
[[nodiscard]] size_t find_column(const Table& table, const std::string& wanted, std::string_view purpose,
                                 const DataSettings& settings);

// The same for the column that the settings name, or else the last.
[[nodiscard]] size_t find_target(const Table& table, const DataSettings& settings);

// Leaves out the rows that have no target, and says so. Throws InputError if none remain.
void remove_rows_without_target(Table& table, size_t target, const ColumnReader& reader);

// The target with no missing values: for classification as categories, which are the classes, and for regression as
// numbers. Throws InputError if it does not suit the task, or does not vary.
[[nodiscard]] Column read_target(Table& table, size_t target, ColumnReader& reader, const DataSettings& settings);

// How many of the rows each class has.
[[nodiscard]] std::vector<int64_t> count_classes(const Column& target, std::span<const int64_t> rows);

// Makes the class that `positive` names the second of two. This and the next throw InputError if the settings name a
// class that the target lacks, or if it has none.
void put_positive_last(Column& target, const DataSettings& settings);

// By class, or empty if the settings ask for none. Balanced weights give each class the same total over the rows.
[[nodiscard]] std::vector<double> weigh_classes(const Column& target, std::span<const int64_t> rows,
                                                const DataSettings& settings);

}  // namespace hfta::tuner
