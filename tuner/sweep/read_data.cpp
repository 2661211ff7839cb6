#include "tuner/sweep/read_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "tuner/sweep/keys.h"
#include "tuner/sweep/words.h"
#include "tuner/sweep/yaml/node.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::tuner {
namespace {

// One of `marks`, written as itself or by its name.
char read_mark(const Node& node, std::string_view key, std::string_view marks) {
  if (node.text.size() == 1 && marks.find(node.text[0]) != std::string_view::npos) return node.text[0];
  if (node.text == "\\t" && marks.find('\t') != std::string_view::npos) return '\t';
  std::vector<std::string> names;
  for (const char mark : marks) names.emplace_back(name_of_mark(mark));
  return marks[read_word(node, key, names)];
}

std::vector<std::string> read_missing(const Node& node) {
  std::vector<std::string> words;
  for (const Node& word : node.is_list() ? node.children : std::vector{node}) {
    // Empty cells, NULL and the like are missing anyway.
    if (word.is_null() || (word.is_scalar() && word.text.empty())) continue;
    words.push_back(read_name(word, "a word of data.missing"));
  }
  return words;
}

// Quotes are not needed around NULL, though YAML takes it for no value.
std::vector<std::string> read_not_missing(const Node& node) {
  std::vector<std::string> words;
  for (const Node& word : node.is_list() ? node.children : std::vector{node}) {
    words.push_back(word.is_null() ? "null" : read_name(word, "a word of data.not_missing"));
  }
  return words;
}

// A list of those to make, or a mapping that switches some off.
std::set<Inference> read_inferences(const Node& node) {
  std::set<Inference> chosen = node.is_map() ? kAllInferences : std::set<Inference>();
  if (node.is_map()) check_keys(node, "data.infer", kInferenceWords);
  for (const Node& entry : node.is_scalar() ? std::vector{node} : node.children) {
    if (!node.is_map()) {
      chosen.insert(static_cast<Inference>(read_word(entry, "data.infer", kInferenceWords)));
    } else if (!read_flag(entry, "data.infer." + entry.key)) {
      chosen.erase(static_cast<Inference>(std::ranges::find(kInferenceWords, entry.key) - kInferenceWords.begin()));
    }
  }
  return chosen;
}

void read_columns(const Node& node, DataSettings& data) {
  if (!node.is_map()) {
    fail(node, fmt::format("data.columns must map columns to what they hold, but is {}.", describe(node)),
         "Write it like `columns: {zip: category, notes: ignore}`.");
  }
  for (const Node& entry : node.children) {
    data.columns[entry.key] = static_cast<ColumnUse>(read_word(entry, "data.columns." + entry.key, kColumnWords));
  }
}

void read_class_weights(const Node& node, DataSettings& data) {
  if (node.is_map()) {
    for (const Node& entry : node.children) {
      data.class_weights[entry.key] =
          read_real(entry, "the weight of the class " + entry.key, {.min = 1e-12, .max = 1e12});
    }
  } else if (node.is_list()) {
    fail(node, "data.class_weights cannot be a list.", "Write `balanced`, or name the classes, as in {fraud: 10}.");
  } else {
    data.balances_classes = read_word(node, "data.class_weights", {"none", "balanced"}) == 1;
  }
}

void read_split_kind(const Node& section, DataSettings& data) {
  if (const Node* n = section.get("group_by")) data.group_by = read_name(*n, "data.group_by");
  if (const Node* n = section.get("order_by")) data.order_by = read_name(*n, "data.order_by");
  const Node* split = section.get("split");
  data.in_order = split != nullptr ? read_word(*split, "data.split", {"random", "in_order"}) == 1 : !!data.order_by;
  if (split != nullptr && !data.in_order) data.infer.erase(Inference::kTimeOrder);
  if (data.order_by && !data.in_order) {
    fail(*split, "a random split has no use for data.order_by.", "Keep one of the two.");
  }
  if (data.group_by && data.in_order) {
    fail(*section.get("group_by"), "a split is either by group or in order.",
         "Keep one of the two. In order, rows with equal values of `order_by` stay together.");
  }
}

// The keys that only a table has. docs/data.md says what each does.
void read_table_settings(const Node& section, DataSettings& data) {
  if (const Node* n = section.get("separator")) data.separator = read_mark(*n, "data.separator", ",;\t| :");
  if (const Node* n = section.get("decimal")) data.decimal = read_mark(*n, "data.decimal", ".,");
  if (const Node* n = section.get("dates"))
    data.dates = static_cast<DateOrder>(read_word(*n, "data.dates", kDateWords));
  if (const Node* n = section.get("missing")) data.missing = read_missing(*n);
  if (const Node* n = section.get("not_missing")) data.not_missing = read_not_missing(*n);
  if (const Node* n = section.get("infer")) data.infer = read_inferences(*n);
  data.gives_infer = section.get("infer") != nullptr;
  if (const Node* n = section.get("columns")) read_columns(*n, data);
  if (const Node* n = section.get("sheet")) data.sheet = read_name(*n, "data.sheet");
  if (const Node* n = section.get("positive")) data.positive = read_name(*n, "data.positive");
  if (const Node* n = section.get("class_weights")) read_class_weights(*n, data);
  read_split_kind(section, data);

  // Stored settings have `dates` and `infer` whatever the file holds.
  Node given;
  put_table_settings(data, given);
  std::erase_if(given.children, [](const Node& entry) { return entry.key == "dates" || entry.key == "infer"; });
  if (!given.children.empty()) data.key_for_tables = given.children.front().key;
}

void read_other_files(const Node& node, DataSettings& data) {
  for (const auto& [key, file] : kOtherFiles) {
    if (const Node* n = node.get(key)) data.*file = read_name(*n, std::string("data.") + key);
  }
  for (const std::string part : {"validation", "test"}) {
    if (const Node* n = node.get(part + "_labels"); n != nullptr && node.get(part + "_path") == nullptr) {
      fail(*n, fmt::format("there are {0}_labels, but no {0}_path.", part), "Add the file that they label.");
    }
  }
}

std::string read_encoding(const Node& node) {
  std::string name = lower_case(read_name(node, "data.encoding"));
  if (is_known_encoding(name)) return name;
  fail(node, fmt::format("data.encoding is {}, which is not a known encoding.", describe(node)),
       "Use a name that `iconv -l` lists, such as windows-1252, latin1, shift_jis, utf-16 or utf-16le.");
}

void read_share(const Node& node, const std::string& part, const Limits& limits, double& share) {
  const Node* n = node.get(part);
  if (n == nullptr) return;
  // No number has two letters in a row.
  const auto are_letters = [](unsigned char one, unsigned char next) {
    return std::isalpha(one) && std::isalpha(next);
  };
  if (std::ranges::adjacent_find(n->text, are_letters) != n->text.end()) {
    fail(*n, fmt::format("data.{} is a share of the rows, but is {}.", part, describe(*n)),
         fmt::format("For a file or a folder, write `{}_path`.", part));
  }
  share = read_real(*n, "data." + part, limits);
}

void read_split(const Node& node, DataSettings& data, Remarks& remarks) {
  const auto refuse_both = [&](const std::string& share, const std::string& file) {
    fail(*node.get(share), fmt::format("both {} and {} are set.", share, file), "Keep one of the two.");
  };
  read_share(node, "test", {.min = 0, .max = 1, .below_max = true}, data.test);
  if (data.test > 0 && !data.test_path.empty()) refuse_both("test", "test_path");
  if (const Node* n = node.get("folds")) data.folds = read_integer(*n, "data.folds", {.min = 1, .max = 10'000});
  if (const Node* n = node.get("seed")) data.seed = read_integer(*n, "data.seed", kAtLeastZero);
  if (!data.validation_path.empty()) {
    if (data.folds > 1) refuse_both("folds", "validation_path");
    if (node.get("validation") != nullptr) refuse_both("validation", "validation_path");
    return;
  }
  if (data.folds == 1) {
    read_share(node, "validation", {.min = 0, .max = 1, .above_min = true, .below_max = true}, data.validation);
  } else if (const Node* n = node.get("validation")) {
    remarks.notice(*n, "each fold is the validation set in turn, so data.validation is not used.");
  }
  if (data.folds == 1 && data.validation + data.test >= 1) {
    fail(node, fmt::format("validation ({}) and test ({}) leave no rows to train on.", data.validation, data.test),
         "Lower them until they add up to less than 1.");
  }
}

}  // namespace

DataSettings read_data(const Node& node, uint64_t sweep_seed, Remarks& remarks) {
  check_section(node, "data");
  const Node* path = node.get("path");
  if (path == nullptr) fail(node, "data has no path.", "Add `path: FILE.csv` under it.");
  DataSettings data{.path = read_name(*path, "data.path"), .seed = sweep_seed, .place = node.place};
  if (const Node* n = node.get("target")) data.target = read_name(*n, "data.target");
  if (const Node* n = node.get("task")) {  // Generation follows from the model.
    data.task = static_cast<TaskKind>(read_word(*n, "data.task", {kTaskWords[0], kTaskWords[1]}));
  }
  if (const Node* n = node.get("header")) data.header = read_flag(*n, "data.header");
  if (const Node* n = node.get("encoding")) data.encoding = read_encoding(*n);
  read_table_settings(node, data);
  read_other_files(node, data);
  read_split(node, data, remarks);

  if (const Node* n = node.get("resize")) data.resize = read_integer(*n, "data.resize", {.min = 1, .max = 4096});
  if (const Node* n = node.get("crop_padding")) {
    data.crop_padding = read_integer(*n, "data.crop_padding", {.min = 0, .max = 4096});
  }
  if (const Node* n = node.get("flip")) data.flip = read_flag(*n, "data.flip");
  if (const Node* n = node.get("tokens")) data.tokens = static_cast<Tokens>(read_word(*n, "data.tokens", kTokenWords));
  if (const Node* n = node.get("context")) data.context = read_integer(*n, "data.context", {.min = 2, .max = 1e6});
  return data;
}

void check_data_keys(const Node& node, const DataSettings& data) {
  const auto refuse = [&](std::initializer_list<const char*> keys, std::string_view fix) {
    for (const char* key : keys) {
      if (const Node* n = node.get(key))
        fail(*n, fmt::format("the model {} has no use for data.{}.", data.model, key), fix);
    }
  };
  if (!is_text(data.use)) refuse({"tokens", "context"}, "Remove it or, for text, set `model: transformer` or `bert`.");
  if (data.use != DataUse::kRows) refuse({"header", "dates", data.key_for_tables.c_str()}, "Remove it.");
  if (data.use != DataUse::kRows && !is_text(data.use)) refuse({"encoding"}, "Remove it.");
  if (is_text(data.use) || data.use == DataUse::kClouds) refuse({"resize", "crop_padding", "flip"}, "Remove it.");
  if (is_text(data.use) || data.use == DataUse::kGeneration) {
    refuse({"target", "task", "labels", "validation_labels", "test_labels"}, "Remove it: it learns without labels.");
  }
  if (is_text(data.use) && data.folds > 1) refuse({"folds"}, "Remove it: text is split in order.");
}

void put_table_settings(const DataSettings& data, Node& section) {
  const auto put = [&](const char* key, const std::optional<std::string>& text) {
    if (text) section.set(key, to_node(search::Value(*text)));
  };
  if (data.separator) put("separator", std::string(name_of_mark(*data.separator)));
  if (data.decimal) put("decimal", std::string(name_of_mark(*data.decimal)));
  if (data.use == DataUse::kRows && !data.path.empty()) {
    put("dates", word_for(data.dates, kDateWords));
    std::vector<std::string> inferences;
    for (const Inference one : data.infer) inferences.push_back(word_for(one, kInferenceWords));
    section.set("infer", list_of(inferences));
  }
  if (!data.not_missing.empty()) section.set("not_missing", list_of(data.not_missing));
  if (!data.missing.empty()) section.set("missing", list_of(data.missing));
  search::Params uses;
  for (const auto& [name, use] : data.columns) uses[name] = word_for(use, kColumnWords);
  if (!uses.empty()) section.set("columns", to_node(uses));
  put("sheet", data.sheet);
  put("positive", data.positive);
  if (data.balances_classes) put("class_weights", "balanced");
  if (!data.class_weights.empty()) {
    section.set("class_weights", to_node(search::Params(data.class_weights.begin(), data.class_weights.end())));
  }
  put("group_by", data.group_by);
  put("order_by", data.order_by);
  if (data.in_order) put("split", "in_order");
}

}  // namespace hfta::tuner
