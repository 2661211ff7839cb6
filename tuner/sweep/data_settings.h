#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tuner/base/text.h"

namespace hfta::tuner {

enum class TaskKind { kClassification, kRegression, kGeneration };

// The kind of data that a sweep's models need. kRows is a table or any array.
enum class DataUse { kRows, kImages, kNextToken, kMaskedTokens, kClouds, kGeneration };

[[nodiscard]] inline bool is_text(DataUse use) { return use == DataUse::kNextToken || use == DataUse::kMaskedTokens; }

enum class Tokens { kCharacters, kWords };

// How to read an ambiguous date such as 01/02/2024. With kText, dates are read as plain text.
enum class DateOrder { kAuto, kDayFirst, kMonthFirst, kYearFirst, kText };

enum class ColumnUse { kNumber, kCategory, kDate, kIgnore };

// What reading a table may conclude from its values. docs/data.md gives the rules.
enum class Inference { kIdentifiers, kSpellings, kSentinels, kCodes, kUnits, kManyCategories, kDateParts, kTimeOrder };

inline const std::set<Inference> kAllInferences = {
    Inference::kIdentifiers, Inference::kSpellings,      Inference::kSentinels, Inference::kCodes,
    Inference::kUnits,       Inference::kManyCategories, Inference::kDateParts, Inference::kTimeOrder};

// The word that sweep files and messages use for a separator or a decimal mark.
[[nodiscard]] inline std::string_view name_of_mark(char mark) {
  constexpr std::string_view kMarks = ",;\t| :.";
  constexpr std::array kNames = {"comma", "semicolon", "tab", "bar", "space", "colon", "point"};
  return kNames.at(kMarks.find(mark));
}

// The largest latent vector that a GAN's generator can take.
inline constexpr int64_t kMostLatent = 256;

// The most quantile bins that a number can be encoded by.
inline constexpr int64_t kMostBins = 64, kMostSplits = 32;

// The `data` section of a sweep file.
struct DataSettings {
  std::filesystem::path path;         // Usable from the current folder.
  std::optional<std::string> target;  // A column's name or its number from 1, or an array's name. Default: inferred.
  std::optional<TaskKind> task;       // Default: inferred from the target.
  std::optional<bool> header;         // Whether the first row holds names. Default: inferred.
  double validation = 0.2;            // Share of the rows of `path`. Not used with folds or a validation file.
  double test = 0;                    // Share of the rows of `path`.
  int64_t folds = 1;                  // Above 1, cross-validation over the rows that are not test rows.
  uint64_t seed = 0;                  // Picks the split.
  std::string place;                  // "sweep.yaml:7", where the section is, for messages.

  // Of its tables and text files, as iconv names it. Empty for a sweep that was stored before this was a setting: its
  // files are in UTF-8 or Windows-1252, or in the UTF-16 or UTF-32 of their byte-order mark.
  std::string encoding = kUtf8;

  // Each is empty, absolute, or relative to `folder()`, so that a stored sweep's files can move together.
  std::filesystem::path labels, validation_path, validation_labels, test_path, test_labels;

  // For a table. Columns are named as the target is.
  std::optional<char> separator;  // Default: inferred, as is the next.
  std::optional<char> decimal;
  std::optional<std::string> sheet;  // Of a workbook. Default: the only one with cells.
  bool is_converted = false;         // The text at hand is CSV that was made of another format. This is not stored.
  DateOrder dates = DateOrder::kAuto;
  std::vector<std::string> missing;      // What means "no value", beside the usual words.
  std::vector<std::string> not_missing;  // Usual words that are categories here.
  std::set<Inference> infer = kAllInferences;
  bool gives_infer = false;  // It is not left to its default. This is not stored.
  std::map<std::string, ColumnUse> columns;
  std::optional<std::string> positive;  // The class that comes second of two.
  bool balances_classes = false;
  std::map<std::string, double> class_weights;  // By class. The others have 1.
  bool in_order = false;                        // Split in order: training rows first, test rows last.
  std::optional<std::string> order_by;          // Default: the file's order.
  std::optional<std::string> group_by;
  std::string key_for_tables;  // The first of these keys that is set, to name if the data is no table.

  int64_t resize = 0;        // The side that images are given. 0 leaves them as they are.
  int64_t crop_padding = 0;  // How far a training image may shift.
  bool flip = false;         // Whether half of the training images are mirrored.

  Tokens tokens = Tokens::kCharacters;
  int64_t context = 32;  // Tokens in a row.

  // The bytes that reading a table may take. It comes from the machine and its flags, and is not stored.
  int64_t memory = std::numeric_limits<int64_t>::max();

  DataUse use = DataUse::kRows;
  std::string model = "mlp";  // The model that decided `use`, for messages.
  bool is_embedded = false;   // The model embeds numbers and categories, and so needs a TableEncoding.

  [[nodiscard]] std::filesystem::path folder() const {
    std::error_code is_missing;
    return std::filesystem::is_directory(path, is_missing) ? path : path.parent_path();
  }
  // Makes a path such as `labels` or `test_path` usable from the current folder. An empty one stays empty.
  [[nodiscard]] std::filesystem::path locate(const std::filesystem::path& file) const {
    return file.empty() ? file : folder() / file;
  }
  // "sweep.yaml:7: ", to start a message about a mistake in these settings.
  [[nodiscard]] std::string at() const { return place.empty() ? "" : place + ": "; }
};

// The keys that say how a file is written. They change nothing but the values that are read from it.
inline const std::vector<std::string> kSpellingKeys = {"encoding", "header",  "separator",   "decimal",
                                                       "dates",    "missing", "not_missing", "sheet"};

// The keys that name files other than `path`.
inline constexpr auto kOtherFiles = std::to_array<std::pair<const char*, std::filesystem::path DataSettings::*>>({
    {"labels", &DataSettings::labels},
    {"validation_path", &DataSettings::validation_path},
    {"validation_labels", &DataSettings::validation_labels},
    {"test_path", &DataSettings::test_path},
    {"test_labels", &DataSettings::test_labels},
});

}  // namespace hfta::tuner
