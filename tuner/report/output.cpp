#include "tuner/report/output.h"

#include <fmt/format.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tuner/checkpoint/durable_files.h"
#include "tuner/data/arrays/arrays.h"
#include "tuner/input/error.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

// A slip such as `--csv data.csv` must not cost the user their data or their results.
void check_not_needed(const fs::path& path, const storage::Database& database) {
  const auto refuse_if_same = [&](const fs::path& needed, std::string_view what) {
    std::error_code missing;
    if (!fs::equivalent(path, needed, missing)) return;
    throw InputError(fmt::format("{}: this is {}, and was left as it is.\nName another file.", path.string(), what));
  };
  for (const char* ending : {"", "-wal", "-shm"}) refuse_if_same(database.path().string() + ending, "the database");
  for (const storage::Sweep& sweep : database.sweeps()) {
    refuse_if_same(database.path().parent_path() / sweep.data.relative_path, "a sweep's data");
    refuse_if_same(sweep.data.absolute_path, "a sweep's data");
    refuse_if_same(database.checkpoint_folder(sweep) / path.filename(), "a sweep's checkpoint");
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

void write_stream(std::ostream& stream, std::string_view bytes, std::string_view name) {
  if (!(stream << bytes).flush()) {
    throw std::runtime_error(fmt::format("cannot write to {}.", name));
  }
}

}  // namespace

void write_output(const std::string& destination, std::string_view bytes, const storage::Database& database) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error to report, not a death that leaves litter.
  if (destination == "-" || destination == "/dev/stdout") return write_stream(std::cout, bytes, "standard output");
  const fs::path path = destination;
  if (!path.has_filename() || fs::is_directory(path)) {
    throw InputError(
        fmt::format("{:?} is not the name of a file.\nName a file, or - for standard output.", destination));
  }
  if (path.has_parent_path() && !fs::is_directory(path.parent_path())) {
    throw InputError(
        fmt::format("{}: there is no folder {}.\nMake it first.", destination, path.parent_path().string()));
  }
  check_not_needed(path, database);
  if (is_stream(path)) {
    std::ofstream stream(path, std::ios::binary | std::ios::app);
    return write_stream(stream, bytes, destination);
  }
  write_durably(fs::is_symlink(path) ? fs::weakly_canonical(path) : path, bytes);
}

}  // namespace hfta::tuner
