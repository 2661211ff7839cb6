#include "tuner/sweep/yaml/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <utility>

namespace hfta::tuner {
namespace {

// A mapping's own keys win over merged ones, and an earlier source over a later.
void expand_merge_key(Node& map) {
  const auto found = std::ranges::find(map.children, "<<", &Node::key);
  if (found == map.children.end()) return;
  Node merged = std::move(*found);
  map.children.erase(found);
  std::set<std::string> keys;
  for (const Node& entry : map.children) keys.insert(entry.key);
  for (Node& source : merged.is_list() ? std::span(merged.children) : std::span(&merged, 1)) {
    if (!source.is_map()) {
      fail(merged, fmt::format("<< merges mappings, but this is {}.", describe(source)),
           "Write `<<: *name`, where &name marks a mapping.");
    }
    for (Node& entry : source.children) {
      if (keys.insert(entry.key).second) map.children.push_back(std::move(entry));
    }
  }
}

// Builds the tree from the parser's events, because yaml-cpp's own tree hides repeated keys.
class Builder : public YAML::EventHandler {
 public:
  explicit Builder(const LinePlace& place) : place_(place) {}

  [[nodiscard]] Node take_document() { return std::exchange(document_, {}); }

  // The place of the innermost [ or { that is still open.
  [[nodiscard]] std::optional<std::string> open_bracket() const {
    if (open_.empty() || !open_.back().bracketed) return std::nullopt;
    return open_.back().node.place;
  }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(make(Node::Kind::kNull, mark), anchor); }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const std::string place = place_(mark.line + 1);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(place, "this alias is inside its own anchor.", "Write the value out.");
    Node copy = found->second;
    copy.place = place;
    add(std::move(copy), YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Node node = make(Node::Kind::kScalar, mark);
    node.text = text;
    node.quoted = tag == "!" || tag == "tag:yaml.org,2002:str";
    add(std::move(node), anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open_.push_back({make(Node::Kind::kList, mark), anchor, style == YAML::EmitterStyle::Flow});
  }

  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open_.push_back({make(Node::Kind::kMap, mark), anchor, style == YAML::EmitterStyle::Flow});
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    bool bracketed = false;
    std::optional<Node> key;                        // Waits for its value.
    std::map<std::string, std::string> key_places;  // Of the keys so far.
  };

  Node make(Node::Kind kind, const YAML::Mark& mark) { return {.kind = kind, .place = place_(mark.line + 1)}; }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.node.is_map()) expand_merge_key(done.node);
    add(std::move(done.node), done.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      anchors_[anchor] = node;
      node.holds_anchor = true;
    }
    if (open_.empty()) {
      document_ = std::move(node);
      return;
    }
    Open& parent = open_.back();
    parent.node.holds_anchor = parent.node.holds_anchor || node.holds_anchor;
    if (parent.node.is_map() && !parent.key) {
      start_entry(parent, std::move(node));
      return;
    }
    if (parent.key) {
      node.key = std::move(parent.key->text);
      node.place = std::move(parent.key->place);
      parent.key.reset();
    }
    parent.node.children.push_back(std::move(node));
  }

  static void start_entry(Open& map, Node key) {
    if (!key.is_scalar()) {
      fail(key, fmt::format("a key must be a name, but this one is {}.", describe(key)),
           "Look for a stray colon, comma or brace, or put the name in quotes.");
    }
    if (const auto [first, is_new] = map.key_places.emplace(key.text, key.place); !is_new) {
      fail(key, fmt::format("the key \"{}\" is repeated: it is also at {}.", key.text, first->second),
           "Keep one of the two.");
    }
    map.key = std::move(key);
  }

  const LinePlace& place_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  Node document_;
};

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  lines.reserve(std::ranges::count(text, '\n') + 1);
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

bool is_indented_with_tab(std::string_view line) {
  const size_t start = line.find_first_not_of(" \t");
  return start != std::string::npos && line[start] != '#' && line.find('\t') < start;
}

[[noreturn]] void explain(const YAML::Exception& error, std::string_view text, const Builder& builder,
                          const LinePlace& place) {
  const std::vector<std::string_view> lines = lines_of(text);
  const int line = std::clamp<int>(error.mark.line + 1, 1, std::max<int>(1, std::ssize(lines)));
  for (int i = 0; i < std::min<int>(line, std::ssize(lines)); ++i) {
    if (is_indented_with_tab(lines[i])) fail(place(i + 1), "this line is indented with a tab.", "Indent with spaces.");
  }
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    const auto has_odd_quotes = [](std::string_view whole) {
      const std::string_view code = whole.substr(0, whole.find('#'));
      return std::ranges::count(code, '"') % 2 == 1 || std::ranges::count(code, '\'') % 2 == 1;
    };
    const auto odd = std::ranges::find_if(lines, has_odd_quotes);
    fail(place(odd == lines.end() ? line : static_cast<int>(odd - lines.begin()) + 1), "a quote is never closed.",
         "Close it on the line where it opens.");
  }
  const std::string cause = fmt::format("this is not valid YAML: {}.", error.msg);
  if (error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
    fail(place(line), cause,
         "Define the anchor with &name above its use, or put a value that starts with * in quotes.");
  }
  if (const auto bracket = builder.open_bracket()) {
    fail(*bracket, cause, "Close the bracket that opens here, and put commas between its items.");
  }
  if (error.msg.starts_with(YAML::ErrorMsg::INVALID_ESCAPE) || error.msg == YAML::ErrorMsg::INVALID_HEX) {
    fail(place(line), cause, "Put text that holds a backslash in single quotes.");
  }
  fail(place(line), cause,
       "Check this line and the one before: indentation, a space after each colon, closing quotes and brackets, and "
       "quotes around text that holds \": \".");
}

}  // namespace

std::string without_paste_marks(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  std::string result;
  for (std::string_view rest : lines_of(text)) {
    if (rest.starts_with("```")) rest = "";
    for (size_t at = 0; (at = rest.find(kNoBreakSpace)) != std::string_view::npos;) {
      result += rest.substr(0, at);
      rest.remove_prefix(at + kNoBreakSpace.size());
      // One that follows a word and precedes another is part of a name, such as a column's.
      const bool after_word = !result.empty() && std::string_view("\n :,-[{").find(result.back()) == std::string::npos;
      const bool before_word = !rest.empty() && std::string_view(" #,]}").find(rest[0]) == std::string::npos &&
                               !rest.starts_with(kNoBreakSpace);
      result += after_word && before_word ? kNoBreakSpace : " ";
    }
    result.append(rest).push_back('\n');
  }
  return result;
}

Node parse_yaml(std::string_view text, const LinePlace& place) {
  // yaml-cpp lets a quote that is never closed swallow the rest of the file, unless that ends within a line.
  const std::string ended = std::string(text) + "\n#";
  check_yaml_limits(ended, place);
  std::istringstream stream(ended);
  Builder builder(place);
  Node document{.place = place(1)};
  try {
    YAML::Parser parser(stream);
    for (int count = 1; parser.HandleNextDocument(builder); ++count) {
      Node next = builder.take_document();
      if (count == kMostDocuments) fail(next, "this is not valid YAML.", "Look for a stray comma or bracket.");
      if (next.is_null()) continue;
      if (!document.is_null()) {
        fail(next, "a second YAML document starts here.", "Keep one sweep in a file, and indent its keys alike.");
      }
      document = std::move(next);
    }
  } catch (const YAML::Exception& error) {
    explain(error, text, builder, place);
  }
  return document;
}

}  // namespace hfta::tuner
