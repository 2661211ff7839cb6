#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tuner/data/table/values.h"
#include "tuner/sweep/data_settings.h"

// What the settings say about a target's classes. A class that it lacks, or a target with none, is an InputError.
namespace hfta::tuner {

// How many of the rows each class has.
[[nodiscard]] std::vector<int64_t> count_classes(const Column& target, std::span<const int64_t> rows);

// Makes the class that `positive` names the second of two.
void put_positive_last(Column& target, const DataSettings& settings);

// By class, or empty if the settings ask for none. Balanced weights give each class the same total over the rows.
[[nodiscard]] std::vector<double> weigh_classes(const Column& target, std::span<const int64_t> rows,
                                                const DataSettings& settings);

}  // namespace hfta::tuner
