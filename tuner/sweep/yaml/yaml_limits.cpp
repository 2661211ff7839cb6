#include "tuner/sweep/yaml/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {
namespace {

// docs/limits.md states these.
constexpr size_t kMostDepth = 64;
constexpr size_t kMostValues = 600'000;
constexpr size_t kMostTextBytes = size_t{32} << 20;

[[noreturn]] void fail_as_too_deep(const std::string& place) {
  fail(place, fmt::format("the file is nested more than {} levels deep.", kMostDepth), "Flatten it.");
}

[[noreturn]] void fail_as_too_many(const std::string& place) {
  fail(place, "the file holds too many values, counting each use of an alias.",
       fmt::format("The most is {} values, with {} MiB of text. Write long runs of numbers as {{min, max, step}}.",
                   kMostValues, kMostTextBytes >> 20));
}

// Of a node and all below it.
struct Extent {
  size_t values = 1;
  size_t bytes = 0;
  size_t depth = 0;
};

class Meter : public YAML::EventHandler {
 public:
  explicit Meter(const LinePlace& place) : place_(place) {}

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { leaf(mark, {}, anchor); }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    leaf(mark, anchors_[anchor], YAML::NullAnchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor, const std::string& text) override {
    leaf(mark, {.bytes = text.size()}, anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  void spend(const Extent& extent) {
    total_.values += extent.values;
    total_.bytes += extent.bytes;
    if (total_.values > kMostValues || total_.bytes > kMostTextBytes) fail_as_too_many(place_(line_));
    if (open_.size() + extent.depth > kMostDepth) fail_as_too_deep(place_(line_));
  }

  void leaf(const YAML::Mark& mark, Extent extent, YAML::anchor_t anchor) {
    line_ = mark.line + 1;
    spend(extent);
    finish(extent, anchor);
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    line_ = mark.line + 1;
    spend({});
    open_.emplace_back(Extent(), anchor);
  }

  void close() {
    const auto [extent, anchor] = open_.back();
    open_.pop_back();
    finish(extent, anchor);
  }

  void finish(const Extent& extent, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) spend(anchors_[anchor] = extent);  // The real reading keeps a copy.
    if (open_.empty()) return;
    Extent& parent = open_.back().first;
    parent.values += extent.values;
    parent.bytes += extent.bytes;
    parent.depth = std::max(parent.depth, extent.depth + 1);
  }

  const LinePlace& place_;
  std::vector<std::pair<Extent, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Extent> anchors_;
  Extent total_;
  int line_ = 1;
};

// yaml-cpp may queue all that brackets hold before it reports the first, at some hundred bytes a token. So marks are
// counted first. That cannot tell those in quotes and comments, so its bounds are loose.
void check_marks(const std::string& text, const LinePlace& place) {
  constexpr int64_t kMostOpenBrackets = 10'000;
  int64_t open = 0;
  size_t marks = 0;
  int line = 1;
  for (const char c : text) {
    line += c == '\n' ? 1 : 0;
    open = std::max<int64_t>(0, open + (c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0));
    if (open > kMostOpenBrackets) fail_as_too_deep(place(line));
    marks += open > 0 && std::string_view(",:[{").find(c) != std::string_view::npos ? 1 : 0;
    if (marks > kMostValues) fail_as_too_many(place(line));
  }
}

}  // namespace

void check_yaml_limits(const std::string& text, const LinePlace& place) {
  check_marks(text, place);
  std::istringstream stream(text);
  Meter meter(place);
  try {
    YAML::Parser parser(stream);
    for (int count = 0; count < kMostDocuments && parser.HandleNextDocument(meter);) ++count;
  } catch (const YAML::Exception&) {  // NOLINT(bugprone-empty-catch): all before the mistake is within the limits.
  }
}

}  // namespace hfta::tuner
