#pragma once

#include <filesystem>
#include <string>

#include "tuner/sweep/yaml/scalars.h"

// The parts of a file's name, but for a last ".gz".
namespace hfta::tuner {

[[nodiscard]] inline std::filesystem::path without_gz(const std::filesystem::path& file) {
  return file.extension() == ".gz" ? file.stem() : file;
}

// "wine" for "data/wine.CSV.gz".
[[nodiscard]] inline std::string plain_stem(const std::filesystem::path& file) {
  return without_gz(file).stem().string();
}

// ".csv" for the same.
[[nodiscard]] inline std::string file_type(const std::filesystem::path& file) {
  return lower_case(without_gz(file).extension().string());
}

[[nodiscard]] inline bool is_named_as_table(const std::filesystem::path& file) {
  const std::string type = file_type(file);
  return type == ".csv" || type == ".tsv" || type == ".parquet" || type == ".xlsx";
}

[[nodiscard]] inline bool is_named_as_sweep(const std::filesystem::path& file) {
  return file_type(file) == ".yaml" || file_type(file) == ".yml" || file_type(file) == ".json";
}

}  // namespace hfta::tuner
