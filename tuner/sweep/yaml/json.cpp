#include "tuner/sweep/yaml/json.h"

#include <fmt/format.h>

#include <cmath>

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
