#include "tuner/report/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tuner/checkpoint/durable_files.h"
#include "tuner/data/arrays/arrays.h"
#include "tuner/input/error.h"
#include "tuner/report/text_table.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

// A slip such as `--csv data.csv` must not cost the user their data or their results.
void check_not_needed(const fs::path& path, const storage::Database& database) {
  const auto refuse_if_same = [&](const fs::path& needed, std::string_view what) {
    if (!is_same_file(path, needed)) return;
    throw InputError(fmt::format("{}: this is {}, and was left as it is.\nName another file.", path.string(), what));
  };
  for (const char* ending : {"", "-wal", "-shm", "-journal"}) {
    refuse_if_same(database.path().string() + ending, "the database");
  }
  for (const storage::Sweep& sweep : database.sweeps()) {
    refuse_if_same(database.path().parent_path() / sweep.data.relative_path, "a sweep's data");
    refuse_if_same(sweep.data.absolute_path, "a sweep's data");
    if (fs::exists(path)) refuse_if_same(database.checkpoint_folder(sweep) / path.filename(), "a sweep's checkpoint");
    const nlohmann::json settings = nlohmann::json::parse(sweep.settings, nullptr, /*allow_exceptions=*/false);
    for (const auto& [key, file] : kOtherFiles) {
      if (!settings.contains("data") || !settings.at("data").contains(key)) continue;
      const std::string other = settings.at("data").at(key);
      refuse_if_same(DataSettings{.path = database.path().parent_path() / sweep.data.relative_path}.locate(other),
                     "a sweep's data");
      refuse_if_same(DataSettings{.path = sweep.data.absolute_path}.locate(other), "a sweep's data");
    }
  }
  // Labels and the files of a folder are found by their names, which are not stored.
  const FileKind kind = kind_of_file(path);
  if ((kind == FileKind::kArray || kind == FileKind::kArchive) && !fs::is_empty(path))
    refuse_if_same(path, "a file of arrays");
  if (kind == FileKind::kImage) refuse_if_same(path, "an image");
}

// A pipe or a device has to be written to, not replaced. /dev/stderr is a link that may end at an ordinary file.
bool is_stream(const fs::path& path) {
  return fs::is_other(path) || path == "/dev/stderr" || path.parent_path() == "/dev/fd";
}

bool is_standard_output(const std::string& destination) { return destination == "-" || destination == "/dev/stdout"; }

void finish_stream(std::ostream& stream, std::string_view name) {
  if (!stream.flush()) throw std::runtime_error(fmt::format("cannot write to {}.", name));
}

}  // namespace

std::string file_stem(const storage::Sweep& sweep) {
  std::string stem = printable(fmt::format("{:.48}", sweep.name));
  for (char& c : stem) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80 && std::isalnum(byte) == 0 && (c != '-' || &c == stem.data())) c = '_';
  }
  return stem;
}

void print_output(std::string_view bytes) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  if (!(is_terminal ? std::cout << printable_lines(bytes) : std::cout << bytes)) {
    throw std::runtime_error("cannot write to standard output.");
  }
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code unknown;
  if (fs::equivalent(one, other, unknown)) return true;
  const fs::path settled = fs::weakly_canonical(fs::absolute(one, unknown), unknown);
  return !settled.empty() && settled == fs::weakly_canonical(fs::absolute(other, unknown), unknown);
}

void check_file_name(const fs::path& path) {
  if (!path.has_filename() || fs::is_directory(path)) {
    throw InputError(
        fmt::format("{:?} is not the name of a file.\nName a file, or - for standard output.", path.string()));
  }
  if (path.has_parent_path() && !fs::is_directory(path.parent_path())) {
    throw InputError(
        fmt::format("{}: there is no folder {}.\nMake it first.", path.string(), path.parent_path().string()));
  }
}

void check_output(const std::string& destination, const storage::Database& database) {
  if (is_standard_output(destination)) return;
  check_file_name(destination);
  check_not_needed(destination, database);
}

void write_output(const std::string& destination, std::string_view bytes, const storage::Database& database) {
  check_output(destination, database);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error to report, not a death that leaves litter.
  if (is_standard_output(destination)) {
    print_output(bytes);
    return finish_stream(std::cout, "standard output");
  }
  const fs::path path = destination;
  if (is_stream(path)) {
    std::ofstream stream(path, std::ios::binary | std::ios::app);
    return finish_stream(stream << bytes, destination);
  }
  write_durably(fs::is_symlink(path) ? fs::weakly_canonical(path) : path, bytes);
}

}  // namespace hfta::tuner
