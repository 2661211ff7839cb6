#pragma once

#include <string>
#include <string_view>

#include "tuner/sweep/data_settings.h"

// A table's file formats. Parquet and xlsx go through pyarrow and openpyxl, which convert.py runs in a process of its
// own. Arrow's C++ library would bring the SDKs of three clouds into every start of the program.
namespace hfta::tuner {

// The interpreter for that. A client sets it before it calls the engine.
inline std::string python_program = "python3";

// The text of the table at `settings.path`, with the settings changed to suit it. Throws InputError, which names the
// format of a file that is in another.
[[nodiscard]] std::string read_table_text(DataSettings& settings);

// The bytes of a file of this type, ".parquet" or ".xlsx", from a JSON array of rows. `name` is for messages.
[[nodiscard]] std::string convert_rows(std::string_view json, const std::string& type, const std::string& name);

}  // namespace hfta::tuner
