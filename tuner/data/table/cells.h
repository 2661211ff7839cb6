#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/base/suggest.h"
#include "tuner/base/unicode.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Empty, or a spelling of "no value" that is hardly ever a category: NA, N/A, NaN, null, ? and the like.
[[nodiscard]] bool is_missing(std::string_view cell);

// The same, or a word that means "no value" only among numbers, such as None, - and #DIV/0!.
[[nodiscard]] bool is_missing_number(std::string_view cell);

// A number written with `decimal_mark`, which is '.' or ','. The other mark, a space or an apostrophe may group its
// thousands. It may have a currency sign, or a percent sign, which divides it by 100. It may be infinite, but not NaN.
[[nodiscard]] std::optional<double> parse_number(std::string_view cell, char decimal_mark);

// The same with either mark, and with `likelier` if it reads both ways.
[[nodiscard]] std::optional<double> any_number(std::string_view cell, char likelier = '.');
[[nodiscard]] inline bool is_number(std::string_view cell) { return any_number(cell).has_value(); }

// The user's own spellings of "no value". Words match in any letter case, and numbers in any spelling.
class MissingWords {
 public:
  explicit MissingWords(const DataSettings& settings);

  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] bool contains(std::string_view cell) const;

 private:
  std::vector<std::string> words_;
  std::vector<double> numbers_;
  char decimal_mark_;
};

// A form in which names that differ only in letter case, spaces and punctuation between words are equal.
[[nodiscard]] std::string folded(std::string_view name);

}  // namespace hfta::tuner
