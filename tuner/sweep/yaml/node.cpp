#include "tuner/sweep/yaml/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tuner/base/error.h"
#include "tuner/base/suggest.h"

namespace hfta::tuner {
namespace {

void append_quoted(std::string& json, const std::string& text) {
  json += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') json += '\\';
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json += c;
    }
  }
  json += '"';
}

void append(std::string& json, const Node& node) {
  if (node.is_null()) {
    json += "null";
  } else if (node.is_scalar() && node.quoted) {
    append_quoted(json, node.text);
  } else if (node.is_scalar()) {
    json += node.text;
  } else {
    json += node.is_map() ? '{' : '[';
    for (const Node& child : node.children) {
      if (&child != node.children.data()) json += ',';
      if (node.is_map()) {
        append_quoted(json, child.key);
        json += ':';
      }
      append(json, child);
    }
    json += node.is_map() ? '}' : ']';
  }
}

}  // namespace

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return is_map() && found != children.end() ? &*found : nullptr;
}

Node* Node::find(std::string_view name) { return const_cast<Node*>(std::as_const(*this).find(name)); }

const Node* Node::get(std::string_view name) const {
  const Node* found = find(name);
  return found != nullptr && !found->is_null() ? found : nullptr;
}

Node& Node::set(std::string name, Node value) {
  if (!is_map()) children.clear();
  kind = Kind::kMap;
  Node* entry = find(name);
  if (entry == nullptr) entry = &children.emplace_back();
  *entry = std::move(value);
  entry->key = std::move(name);
  return *entry;
}

void Remarks::notice(const Node& node, std::string_view text) {
  notices.push_back(fmt::format("{}: {}", node.place, text));
}

void Remarks::warn(const Node& node, std::string_view text) {
  warnings.push_back(fmt::format("{}: {}", node.place, text));
}

void fail(std::string_view place, std::string_view cause, std::string_view fix) {
  throw InputError(fmt::format("{}: {}\n{}", place, cause, fix));
}

void fail(const Node& node, std::string_view cause, std::string_view fix) { fail(node.place, cause, fix); }

std::string describe(const Node& node) {
  if (node.is_null()) return "empty";
  if (!node.is_scalar()) return node.is_list() ? "a list" : "a mapping";
  return fmt::format("\"{}\"", shortened(node.text));
}

void check_keys(const Node& node, std::string_view section, const std::vector<std::string>& valid) {
  if (!node.is_map()) {
    fail(node, fmt::format("{} must be a mapping, but is {}.", section, describe(node)),
         fmt::format("Write `key: value` lines, with a space after each colon. The keys are: {}.", list_names(valid)));
  }
  for (const Node& entry : node.children) {
    if (std::ranges::find(valid, entry.key) != valid.end()) continue;
    const bool lacks_space = entry.is_null() && entry.key.find(':') != std::string::npos;
    fail(
        entry, fmt::format("unknown key \"{}\" in {}.", shortened(entry.key), section),
        fmt::format("{}The keys are: {}.",
                    lacks_space ? "Put a space after the colon. " : did_you_mean(entry.key, valid), list_names(valid)));
  }
}

Node to_node(const search::Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return {};
  Node node{.kind = Node::Kind::kScalar, .text = search::to_text(value)};
  node.quoted = std::holds_alternative<std::string>(value);
  if (const auto* real = std::get_if<double>(&value)) {
    if (std::isinf(*real)) node.text = *real > 0 ? "1e999" : "-1e999";
    if (node.text.find_first_of(".e") == std::string::npos) node.text += ".0";
  }
  return node;
}

Node to_node(const search::Params& params) {
  Node node{.kind = Node::Kind::kMap};
  for (const auto& [name, value] : params) node.children.emplace_back(to_node(value)).key = name;
  return node;
}

std::string to_json(const Node& node) {
  std::string json;
  append(json, node);
  return json;
}

}  // namespace hfta::tuner
