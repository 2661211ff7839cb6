#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Takes the first token off valid UTF-8, and is empty at its end. A character is a code point. A word lies between
// ASCII spaces or tabs, and the end of a line is a word too.
[[nodiscard]] std::string_view take_token(std::string_view& text, Tokens kind);

// Numbers the tokens of a training text, in the order of their bytes.
class Vocabulary {
 public:
  static constexpr int32_t kUnknown = 0;
  static constexpr int32_t kMask = 1;
  static constexpr int32_t kFirstOfText = 2;

  // A word that occurs only once is unknown, so that a model learns how often to expect a new one.
  // The text must outlive it.
  Vocabulary(std::string_view training_text, Tokens kind);

  [[nodiscard]] std::vector<int32_t> encode(std::string_view text) const;
  // By number.
  [[nodiscard]] const std::vector<std::string>& tokens() const { return tokens_; }

 private:
  Tokens kind_;
  std::vector<std::string> tokens_ = {"<unknown>", "<mask>"};
  std::unordered_map<std::string_view, int32_t> numbers_;
};

}  // namespace hfta::tuner
