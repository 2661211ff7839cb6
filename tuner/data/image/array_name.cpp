#include "tuner/data/image/array_name.h"

#include <cctype>
#include <map>
#include <set>

namespace hfta::tuner {
namespace {

const std::set<std::string> kInputWords = {"x",      "image",   "images",   "img",    "imgs",  "data",  "input",
                                           "inputs", "feature", "features", "points", "cloud", "clouds"};
const std::set<std::string> kLabelWords = {"y", "label", "labels", "target", "targets"};
const std::set<std::string> kFormatWords = {"npy", "gz", "bin", "ubyte", "idx", "idx1", "idx2", "idx3", "idx4"};
const std::map<std::string, Origin> kOriginWords = {
    {"train", Origin::kMain},       {"training", Origin::kMain},         {"val", Origin::kValidation},
    {"valid", Origin::kValidation}, {"validation", Origin::kValidation}, {"test", Origin::kTest},
    {"t10k", Origin::kTest}};

// In lower case. "trainX" is two.
std::vector<std::string> words_of_name(const std::string& name) {
  std::vector<std::string> words(1);
  unsigned char previous = 0;
  for (const unsigned char c : name) {
    const bool is_letter = std::isalnum(c) != 0 || c >= 0x80;
    if (!is_letter || (std::isupper(c) != 0 && std::islower(previous) != 0)) words.emplace_back();
    if (is_letter) words.back() += static_cast<char>(std::tolower(c));
    previous = c;
  }
  std::erase(words, "");
  return words;
}

}  // namespace

ArrayName::ArrayName(std::string name) : text(std::move(name)) {
  // numpy.savez(file, x, y) gives these names.
  for (const std::string& word : words_of_name(text == "arr_0" ? "x" : text == "arr_1" ? "y" : text)) {
    if (kOriginWords.contains(word)) {
      origin = kOriginWords.at(word);
      continue;
    }
    words.push_back(word);
    if (kLabelWords.contains(word)) {
      holds = Holds::kLabels;
    } else if (kInputWords.contains(word)) {
      if (holds == Holds::kUnknown) holds = Holds::kInputs;
    } else if (!kFormatWords.contains(word)) {
      subject.push_back(word);
    }
  }
}

}  // namespace hfta::tuner
