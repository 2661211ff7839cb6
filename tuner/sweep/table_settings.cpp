#include "tuner/sweep/table_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/sweep/words.h"
#include "tuner/sweep/yaml/json.h"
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
  if (data.order_by && !data.in_order) {
    fail(*split, "a random split has no use for data.order_by.", "Keep one of the two.");
  }
  if (data.group_by && data.in_order) {
    fail(*section.get("group_by"), "a split is either by group or in order.",
         "Keep one of the two. In order, rows with equal values of `order_by` stay together.");
  }
}

}  // namespace

void read_table_settings(const Node& section, DataSettings& data) {
  if (const Node* n = section.get("separator")) data.separator = read_mark(*n, "data.separator", ",;\t| :");
  if (const Node* n = section.get("decimal")) data.decimal = read_mark(*n, "data.decimal", ".,");
  if (const Node* n = section.get("dates"))
    data.dates = static_cast<DateOrder>(read_word(*n, "data.dates", kDateWords));
  if (const Node* n = section.get("missing")) data.missing = read_missing(*n);
  if (const Node* n = section.get("columns")) read_columns(*n, data);
  if (const Node* n = section.get("positive")) data.positive = read_name(*n, "data.positive");
  if (const Node* n = section.get("class_weights")) read_class_weights(*n, data);
  read_split_kind(section, data);

  // Stored settings have `dates` whatever the file holds.
  Node given;
  put_table_settings(data, given);
  std::erase_if(given.children, [](const Node& entry) { return entry.key == "dates"; });
  if (!given.children.empty()) data.key_for_tables = given.children.front().key;
}

void put_table_settings(const DataSettings& data, Node& section) {
  const auto put = [&](const char* key, const std::optional<std::string>& text) {
    if (text) section.set(key, to_node(search::Value(*text)));
  };
  if (data.separator) put("separator", std::string(name_of_mark(*data.separator)));
  if (data.decimal) put("decimal", std::string(name_of_mark(*data.decimal)));
  if (data.use == DataUse::kRows && !data.path.empty()) put("dates", word_for(data.dates, kDateWords));
  if (!data.missing.empty()) {
    Node& words = section.set("missing", {.kind = Node::Kind::kList});
    for (const std::string& word : data.missing) words.children.push_back(to_node(search::Value(word)));
  }
  search::Params uses;
  for (const auto& [name, use] : data.columns) uses[name] = word_for(use, kColumnWords);
  if (!uses.empty()) section.set("columns", to_node(uses));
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
