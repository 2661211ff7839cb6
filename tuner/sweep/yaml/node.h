#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "search/value.h"

namespace hfta::tuner {

// A piece of a sweep file, with aliases and merge keys expanded. Scalars stay text until their key gives them a type.
struct Node {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string text;
  bool quoted = false;
  std::vector<Node> children;
  std::string key;    // Its name in the mapping that holds it.
  std::string place;  // "sweep.yaml:7". In a mapping, that of its key.
  bool holds_anchor = false;
  bool is_override = false;  // It was given beside the file, as KEY=VALUE.

  [[nodiscard]] bool is_null() const { return kind == Kind::kNull; }
  [[nodiscard]] bool is_scalar() const { return kind == Kind::kScalar; }
  [[nodiscard]] bool is_list() const { return kind == Kind::kList; }
  [[nodiscard]] bool is_map() const { return kind == Kind::kMap; }

  // The entry of a mapping with this key, or null. `get` also skips an entry whose value is YAML's null.
  [[nodiscard]] const Node* find(std::string_view name) const;
  [[nodiscard]] Node* find(std::string_view name);
  [[nodiscard]] const Node* get(std::string_view name) const;

  // Makes this a mapping, if it is not one, and sets an entry.
  Node& set(std::string name, Node value);
};

// What a reader has to say about a file that it accepts.
struct Remarks {
  std::vector<std::string> notices;
  std::vector<std::string> warnings;

  void notice(const Node& node, std::string_view text);
  void warn(const Node& node, std::string_view text);
};

// Throws InputError. The cause is a clause and the fix is sentences, both with their full stops.
[[noreturn]] void fail(std::string_view place, std::string_view cause, std::string_view fix);
[[noreturn]] void fail(const Node& node, std::string_view cause, std::string_view fix);

// For a message: a scalar in quotes, or "a list", "a mapping" or "empty".
[[nodiscard]] std::string describe(const Node& node);

// Refuses anything but a mapping whose keys are all valid. `section` names it in the message.
void check_keys(const Node& node, std::string_view section, const std::vector<std::string>& valid);

// A node for `to_json` to write. A real always has a point or an exponent, so it reads back as a real, and infinity
// is 1e999, since JSON has no word for it.
[[nodiscard]] Node to_node(const search::Value& value);
[[nodiscard]] Node to_node(const search::Params& params);
template <typename Item>
[[nodiscard]] Node list_of(const std::vector<Item>& items) {
  Node list{.kind = Node::Kind::kList};
  for (const Item& item : items) list.children.push_back(to_node(item));
  return list;
}

// Compact JSON, which `parse_yaml` also reads. Scalars that are not quoted are written as they are.
[[nodiscard]] std::string to_json(const Node& node);

}  // namespace hfta::tuner
