#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "storage/database.h"

namespace hfta::tuner {

// The start of a default output's name. Any character of the sweep's name that could mean something to a shell, a file
// system or a terminal becomes "_".
[[nodiscard]] std::string file_stem(const storage::Sweep& sweep);

// To standard output, with control characters written out if that is a terminal. Throws if it cannot be written.
void print_output(std::string_view bytes);

// Whether or not it exists yet.
[[nodiscard]] bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other);

// Throws InputError for a folder, or a file in a missing one.
void check_file_name(const std::filesystem::path& path);

// The same, and for a file that a sweep needs: data, code, a sweep file, a database or a checkpoint.
// "-" is standard output. The database may be null.
void check_output(const std::string& destination, const storage::Database* database);

// After that check, prints the bytes or replaces the file, whole or not at all. Throws std::runtime_error if that
// fails. The file keeps its permissions, and a new one is as private as the database.
void write_output(const std::string& destination, std::string_view bytes, const storage::Database* database);

}  // namespace hfta::tuner
