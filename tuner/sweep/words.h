#pragma once

#include <algorithm>
#include <string>
#include <vector>

// How a sweep file spells things. Each enumeration's words are in the order of its members.
namespace hfta::tuner {

inline const std::vector<std::string> kGoalWords = {"minimize", "maximize"};
inline const std::vector<std::string> kSummaryWords = {"last", "best"};
inline const std::vector<std::string> kTaskWords = {"classification", "regression", "generation"};
inline const std::vector<std::string> kTokenWords = {"characters", "words"};
inline const std::vector<std::string> kDateWords = {"auto", "day_first", "month_first", "year_first", "text"};
inline const std::vector<std::string> kColumnWords = {"number", "category", "date", "ignore"};
inline const std::vector<std::string> kInferenceWords = {"identifiers", "spellings",       "sentinels",  "codes",
                                                         "units",       "many_categories", "date_parts", "time_order"};
inline const std::vector<std::string> kOnFailureWords = {"continue", "stop"};

template <typename Enum>
[[nodiscard]] const std::string& word_for(Enum value, const std::vector<std::string>& words) {
  return words.at(static_cast<size_t>(value));
}

// The `name` of each item.
template <typename Item>
[[nodiscard]] std::vector<std::string> item_names(const std::vector<Item>& items) {
  std::vector<std::string> names(items.size());
  std::ranges::transform(items, names.begin(), &Item::name);
  return names;
}

}  // namespace hfta::tuner
