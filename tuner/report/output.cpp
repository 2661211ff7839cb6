#include "tuner/report/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <csignal>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tuner/base/durable_files.h"
#include "tuner/base/error.h"
#include "tuner/base/text_table.h"
#include "tuner/data/image/arrays.h"
#include "tuner/sweep/file_names.h"
#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/yaml.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

bool is_sqlite_file(const fs::path& path) {
  constexpr std::string_view kStart = "SQLite format 3";
  std::string start(kStart.size(), '\0');
  return fs::is_regular_file(path) && std::ifstream(path).read(start.data(), std::ssize(start)) && start == kStart;
}

bool is_sweep_file(const fs::path& path) {
  if (file_type(path) == ".yaml" || file_type(path) == ".yml") return true;
  try {
    const std::string text = read_sweep_text(path);
    if (text.find("method") == std::string::npos) return false;  // Spares most outputs a slow parse.
    const Node root = parse_yaml(without_paste_marks(text), [](int) { return std::string(); });
    return root.is_map() && root.find("method") != nullptr && root.find("parameters") != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

// Files that no command writes as its output, whichever sweep they belong to. Null for any other.
const char* kind_of_input(const fs::path& given) {
  const fs::path path = fs::weakly_canonical(fs::absolute(given));
  const std::string name = path.string();
  for (const std::string_view ending : {"-wal", "-shm", "-journal"}) {
    if (name.ends_with(ending) && is_sqlite_file(name.substr(0, name.size() - ending.size())))
      return "a database's log";
  }
  if (!fs::is_regular_file(path)) return nullptr;
  if (path.parent_path().parent_path().extension() == ".checkpoints") return "a sweep's checkpoint";
  if (fs::is_empty(path)) return nullptr;
  if (is_sqlite_file(path)) return "a database";
  if (file_type(path) == ".py") return "Python code";
  // Labels and the files of a folder are found by their names, which are not stored.
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::kArray || kind == FileKind::kArchive) return "a file of arrays";
  if (kind == FileKind::kImage) return "an image";
  return is_sweep_file(path) ? "a sweep file" : nullptr;
}

void refuse_if_same_file(const fs::path& path, const fs::path& needed, std::string_view what) {
  if (!is_same_file(path, needed)) return;
  throw InputError(fmt::format("{}: this is {}, and was left as it is.\nName another file.", path.string(), what));
}

// A slip such as `--csv data.csv` must not cost the user their data or their results.
void check_not_needed(const fs::path& path, const storage::Database& database) {
  const auto refuse_if_same = std::bind_front(refuse_if_same_file, path);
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
}

// A pipe or a device has to be written to, not replaced. /dev/stderr is a link that may end at an ordinary file.
bool is_stream(const fs::path& path) {
  return fs::is_other(path) || path == "/dev/stderr" || path.parent_path() == "/dev/fd";
}

bool is_standard_output(const std::string& destination) { return destination == "-" || destination == "/dev/stdout"; }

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

void check_output(const std::string& destination, const storage::Database* database) {
  if (is_standard_output(destination)) return;
  check_file_name(destination);
  if (database != nullptr) check_not_needed(destination, *database);
  // Last, since reading our own database through another descriptor would drop SQLite's locks on it.
  if (const char* kind = fs::is_other(destination) ? nullptr : kind_of_input(destination)) {
    refuse_if_same_file(destination, destination, kind);
  }
}

void write_output(const std::string& destination, std::string_view bytes, const storage::Database* database) {
  check_output(destination, database);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error to report, not a death that leaves litter.
  if (is_standard_output(destination)) {
    print_output(bytes);
    return finish_standard_output();
  }
  const fs::path path = destination;
  if (is_stream(path)) {
    std::ofstream stream(path, std::ios::binary | std::ios::app);
    stream << bytes;
    stream.close();
    if (!stream) throw std::runtime_error(fmt::format("cannot write to {}.", destination));
    return;
  }
  write_durably(fs::is_symlink(path) ? fs::weakly_canonical(path) : path, bytes,
                database != nullptr ? database->path() : fs::path());
}

}  // namespace hfta::tuner
