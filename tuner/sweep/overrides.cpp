#include "tuner/sweep/keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/spelling.h"
#include "tuner/base/suggest.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/yaml/yaml.h"

namespace hfta::tuner {
namespace {

void mark_as_override(Node& node) {
  node.is_override = true;
  for (Node& child : node.children) mark_as_override(child);
}

// The longest start of the path that is a key of the mapping, since names may hold dots; or else its first part.
std::string first_key(const Node& map, const std::string& path) {
  for (size_t end = path.size(); end != std::string::npos && end > 0; end = path.rfind('.', end - 1)) {
    if (map.find(path.substr(0, end)) != nullptr) return path.substr(0, end);
  }
  return path.substr(0, path.find('.'));
}

void set_path(Node& map, const std::string& path, Node value) {
  const std::string key = first_key(map, path);
  if (key == path && value.is_null() && key != "value") {
    std::erase_if(map.children, [&](const Node& entry) { return entry.key == key; });
  } else if (key == path) {
    map.set(key, std::move(value));
  } else {
    Node* inner = map.find(key);
    if (inner == nullptr || !inner->is_map()) inner = &map.set(key, {.kind = Node::Kind::kMap, .place = value.place});
    const std::string rest = path.substr(key.size() + 1);
    Node* group = inner->find("parameters");  // `model.width` names a member of the group `model`.
    set_path(group != nullptr && inner->find(first_key(*inner, rest)) == nullptr ? *group : *inner, rest,
             std::move(value));
  }
}

}  // namespace

void apply_override(Node& root, const std::string& override, const std::vector<std::string>& top_keys) {
  const std::string place = spelling.override(shortened(override));  // Each of its values holds a copy.
  const size_t equals = override.find('=');
  std::string path = override.substr(0, equals);
  if (equals == std::string::npos || equals + 1 == override.size() || path.empty() || path.ends_with('.')) {
    fail(place, "this is not KEY=VALUE.", "Write it like run_cap=64, data.path=other.csv or 'lr=[0.1, 0.01]'.");
  }
  const std::string top = path.substr(0, path.find('.'));
  if (std::ranges::find(top_keys, top) == top_keys.end()) {
    const Node* parameters = root.find("parameters");
    const bool is_declared = parameters != nullptr && parameters->find(first_key(*parameters, path)) != nullptr;
    if (!is_declared && find_spec(top) == nullptr && nearest_name(top, top_keys)) {
      fail(place, fmt::format("unknown key \"{}\".", top),
           fmt::format("{}For a parameter, write parameters.{}.", did_you_mean(top, top_keys), path));
    }
    path = "parameters." + path;
  }
  Node value = parse_yaml(override.substr(equals + 1), [&](int) { return std::string(place); });
  mark_as_override(value);
  set_path(root, path, std::move(value));
}

}  // namespace hfta::tuner
