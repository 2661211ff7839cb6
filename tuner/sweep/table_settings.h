#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/data_settings.h"
#include "tuner/sweep/yaml/node.h"

// The keys of the `data` section that only a table has. docs/data.md says what each does.
namespace hfta::tuner {

// These say how a file is written, and change nothing but the values that are read from it.
inline const std::vector<std::string> kSpellingKeys = {"encoding", "header", "separator",
                                                       "decimal",  "dates",  "missing"};

// In the order of their enumerations.
inline const std::vector<std::string> kDateWords = {"auto", "day_first", "month_first", "year_first", "text"};
inline const std::vector<std::string> kColumnWords = {"number", "category", "date", "ignore"};

// Throws InputError.
void read_table_settings(const Node& section, DataSettings& data);

// The reverse, for stored settings.
void put_table_settings(const DataSettings& data, Node& section);

}  // namespace hfta::tuner
