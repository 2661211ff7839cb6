#include "tuner/report/predictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tuner/base/unicode.h"
#include "tuner/data/table/table_file.h"
#include "tuner/report/formats.h"
#include "tuner/report/json_values.h"

namespace hfta::tuner {
namespace {

std::string extension_of(const std::string& name) {
  return lower_case(std::filesystem::path(name).extension().string());
}

std::vector<std::string> prediction_names(const NewRows& rows) {
  std::vector<std::string> names = {"line"};
  for (const TextColumn& kept : rows.kept)
    names.push_back(kept.name.empty() ? fmt::format("column_{}", kept.number) : kept.name);
  names.emplace_back("prediction");
  for (const std::string& name : rows.columns.target.categories) names.push_back("probability_" + name);
  return names;
}

std::vector<Cell> prediction_cells(const NewRows& rows, const at::Tensor& predictions, size_t row) {
  const std::vector<std::string>& classes = rows.columns.target.categories;
  const std::span values(predictions.const_data_ptr<double>() + row * predictions.size(1), predictions.size(1));
  std::vector<Cell> cells = {rows.lines[row]};
  for (const TextColumn& kept : rows.kept) cells.emplace_back(std::string(kept.cells[row]));
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    cells.resize(cells.size() + classes.size() + 1);
  } else if (classes.empty()) {
    cells.emplace_back(values[0]);
  } else {
    cells.emplace_back(classes[std::ranges::max_element(values) - values.begin()]);
    for (const double share : values) {  // With the model's own digits.
      cells.emplace_back(std::strtod(fmt::format("{}", static_cast<float>(share)).c_str(), nullptr));
    }
  }
  return cells;
}

std::string separated(const NewRows& rows, const at::Tensor& predictions, char separator) {
  std::string text;
  for (const std::string& name : prediction_names(rows)) text += csv_cell(name) + separator;
  text.back() = '\n';
  for (size_t row = 0; row < rows.lines.size(); ++row) {
    for (const Cell& cell : prediction_cells(rows, predictions, row)) text += (cell ? csv_cell(*cell) : "") + separator;
    text.back() = '\n';
  }
  return text;
}

// An object on each line, with `between` before each line break but the last.
std::string objects(const NewRows& rows, const at::Tensor& predictions, std::string_view between) {
  std::vector<std::string> names = prediction_names(rows);
  std::set<std::string> taken = {"prediction"};
  for (size_t i = 0; i <= rows.kept.size(); ++i) {
    while (!taken.insert(names[i]).second) names[i] += '_';  // A kept column may be called "line".
  }
  std::string text;
  for (size_t row = 0; row < rows.lines.size(); ++row) {
    Json object;
    for (size_t i = 0; const Cell& cell : prediction_cells(rows, predictions, row)) object[names[i++]] = encode(cell);
    text.append(dump(object)).append(row + 1 < rows.lines.size() ? between : "") += '\n';
  }
  return text;
}

}  // namespace

void check_predictions_name(const std::string& name) {
  static const std::set<std::string> kOthers = {".gz",  ".zip",     ".xz",    ".bz2",        ".zst", ".xls",
                                                ".ods", ".feather", ".arrow", ".npy",        ".npz", ".pkl",
                                                ".h5",  ".html",    ".xml",   ".safetensors"};
  if (!kOthers.contains(extension_of(name))) return;
  throw InputError(
      fmt::format("{}: predictions cannot be written as {}.\nName a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.",
                  name, extension_of(name)));
}

std::string predictions_file(const NewRows& rows, const at::Tensor& predictions, const std::string& name) {
  const std::string type = extension_of(name);
  if (type == ".jsonl" || type == ".ndjson") return objects(rows, predictions, "");
  if (type != ".json" && type != ".parquet" && type != ".xlsx")
    return separated(rows, predictions, type == ".tsv" ? '\t' : ',');
  const std::string json = "[\n" + objects(rows, predictions, ",") + "]\n";
  return type == ".json" ? json : convert_rows(json, type, name);
}

}  // namespace hfta::tuner
