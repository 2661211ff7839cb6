#include "tuner/data/text/vocabulary.h"

#include <algorithm>

namespace hfta::tuner {

std::string_view take_token(std::string_view& text, Tokens kind) {
  if (kind == Tokens::kWords) text.remove_prefix(std::min(text.find_first_not_of(" \t\v\f"), text.size()));
  size_t length = std::min<size_t>(1, text.size());
  if (kind == Tokens::kCharacters) {
    while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;
  } else if (!text.starts_with('\n')) {
    length = std::min(text.find_first_of(" \t\v\f\n"), text.size());
  }
  const std::string_view token = text.substr(0, length);
  text.remove_prefix(length);
  return token;
}

Vocabulary::Vocabulary(std::string_view training_text, Tokens kind) : kind_(kind) {
  std::unordered_map<std::string_view, int64_t> counts;
  for (std::string_view token; !(token = take_token(training_text, kind)).empty();) ++counts[token];
  std::vector<std::string_view> known;
  for (const auto& [token, count] : counts) {
    if (count > 1 || kind == Tokens::kCharacters) known.push_back(token);
  }
  std::ranges::sort(known);
  for (const std::string_view token : known) {
    numbers_[token] = static_cast<int32_t>(tokens_.size());
    tokens_.emplace_back(token);
  }
}

std::vector<int32_t> Vocabulary::encode(std::string_view text) const {
  std::vector<int32_t> numbers;
  for (std::string_view token; !(token = take_token(text, kind_)).empty();) {
    const auto found = numbers_.find(token);
    numbers.push_back(found == numbers_.end() ? kUnknown : found->second);
  }
  return numbers;
}

}  // namespace hfta::tuner
