#include "tuner/sweep/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "common/spelling.h"
#include "search/proposer.h"
#include "tuner/base/text.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/file_names.h"
#include "tuner/sweep/keys.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/read_settings.h"
#include "tuner/sweep/words.h"
#include "tuner/sweep/yaml/node.h"
#include "tuner/sweep/yaml/yaml.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kLargestWholeGrid = 10'000'000;

void check_is_mapping(const Node& root) {
  if (root.is_map()) return;
  fail(root,
       root.is_null() ? "the file is empty." : fmt::format("this is not a sweep file: it holds {}.", describe(root)),
       "A sweep file is YAML with keys such as `method`, `data` and `parameters`. For a table, add " +
           spell("target", "COLUMN") + ".");
}

// `data: FILE` and `metric: NAME` are short for mappings with one key.
void expand_short_forms(Node& root) {
  for (const auto& [section, key] : {std::pair("data", "path"), std::pair("metric", "name")}) {
    if (Node* node = root.find(section); node != nullptr && node->is_scalar()) node->set(key, Node(*node));
  }
}

// A top-level `precision` is short for the parameter. It moves before any override, which then replaces it.
void move_precision(Node& root) {
  const Node* given = root.find("precision");
  if (given == nullptr) return;
  Node precision = *given;
  std::erase_if(root.children, [](const Node& entry) { return entry.key == "precision"; });
  Node* parameters = root.find("parameters");
  if (precision.is_null() || parameters == nullptr || !parameters->is_map()) return;
  if (const Node* other = parameters->find("precision")) {
    fail(precision, fmt::format("precision is repeated: it is also at {}.", other->place), "Keep one of the two.");
  }
  parameters->set("precision", std::move(precision));
}

// Makes the data's paths usable from the current folder. With an override, only those that it sets.
void locate_data(Node& root, const std::filesystem::path& folder, std::string_view override = "data=") {
  const auto locate = [&](const std::string& key) {
    Node* data = root.find("data");
    Node* path = data != nullptr ? data->find(key) : nullptr;
    if (path == nullptr || !path->is_scalar() || path->text.empty()) return;
    if (!override.starts_with("data=") && !override.starts_with("data." + key + "=")) return;
    const char* home = std::getenv("HOME");
    if (home != nullptr && path->text.starts_with("~/")) path->text.replace(0, 1, home);
    path->text = (key == "path" ? folder / path->text : std::filesystem::absolute(folder / path->text)).string();
  };
  locate("path");
  for (const auto& [key, file] : kOtherFiles) locate(key);
}

void apply_overrides(Node& root, std::span<const std::string> overrides) {
  for (const std::string& override : overrides) {
    apply_override(root, override, top_level_keys());
    expand_short_forms(root);
    locate_data(root, "", override);
  }
}

const std::string& place_of(const Sweep& sweep, const std::string& key) {
  const auto found = sweep.places.find(key);
  if (found != sweep.places.end()) return found->second;
  return sweep.places.contains("") ? sweep.places.at("") : sweep.name;
}

Sweep parse_file(std::string_view text, const std::filesystem::path& file, std::span<const std::string> overrides,
                 const ModelLoader& load, std::optional<OwnModel> model) {
  if (is_named_as_table(file)) {
    fail(file.string(), "this is a table, not a sweep file.",
         fmt::format("Write a YAML file with `data: {}`, a `method` and `parameters`, and give that.",
                     file.filename().string()));
  }
  const std::string origin = file.empty() ? "sweep" : file.string();
  const auto place = [&](int line) { return file.empty() ? origin : fmt::format("{}:{}", origin, line); };
  Node root = parse_yaml(without_paste_marks(text), place);
  check_is_mapping(root);
  expand_short_forms(root);
  move_precision(root);
  locate_data(root, file.parent_path());
  apply_overrides(root, overrides);
  Sweep start{.name = plain_stem(origin),
              .own_model = std::move(model),
              .defaults = catalog_defaults(),
              .places = {{"", origin}}};
  if (start.own_model && root.get("data") == nullptr) root.set("data", {.kind = Node::Kind::kMap, .place = root.place});
  if (root.find("data") != nullptr) take_own_model(root, file.parent_path(), load, start);
  return read_settings(root, std::move(start));
}

}  // namespace

std::string read_sweep_text(const std::filesystem::path& file) {
  const std::string fix = "If it is a table, add " + spell("target", "COLUMN") + ".";
  return read_text(file, {uint64_t{4} << 20, "a sweep file", fix.c_str()});
}

Sweep read_sweep(const std::filesystem::path& file, std::span<const std::string> overrides, const ModelLoader& load) {
  return parse_sweep(read_sweep_text(file), file, overrides, load);
}

Sweep parse_sweep(std::string_view text, const std::filesystem::path& file, std::span<const std::string> overrides,
                  const ModelLoader& load) {
  return parse_file(text, file, overrides, load, std::nullopt);
}

Sweep parse_sweep_for(OwnModel model, std::string_view text, const std::filesystem::path& file,
                      std::span<const std::string> overrides) {
  return parse_file(text, file, overrides, {}, std::move(model));
}

Sweep sweep_from_json(std::string_view json, const std::string& origin, std::span<const std::string> overrides) {
  Node root = parse_yaml(json, [&](int) { return std::string(origin); });
  check_is_mapping(root);
  Sweep start{.defaults = catalog_defaults(), .places = {{"", origin}}};
  if (const Node* stored = root.get("defaults")) {
    for (const Node& entry : stored->children) {
      start.defaults[entry.key] = read_value(entry, "the default of " + entry.key, find_spec(entry.key));
    }
  }
  if (const Node* stored = root.get("own_model")) start.own_model = read_own_model(*stored);
  std::erase_if(root.children, [](const Node& entry) { return entry.key == "defaults" || entry.key == "own_model"; });
  apply_overrides(root, overrides);
  Sweep sweep = read_settings(root, std::move(start));
  // Settings with no `dates` were stored when every date was text.
  if (sweep.data && root.find("data")->get("dates") == nullptr) sweep.data->dates = DateOrder::kText;
  if (sweep.data && root.find("data")->get("encoding") == nullptr) sweep.data->encoding.clear();
  return sweep;
}

std::string to_json(const Sweep& sweep) { return to_json(resolved_settings(sweep)); }

std::string to_json(const search::Params& params) { return to_json(to_node(params)); }

void check_runnable(const Sweep& sweep) {
  if (sweep.search.method == search::Method::kGrid && !sweep.search.run_cap) {
    const int64_t points = search::count_configurations(sweep.search).value();
    if (points > kLargestWholeGrid) {
      fail(place_of(sweep, "method"),
           fmt::format("the grid has {}{} points, which is too many to run.",
                       points == search::Grid::kVast ? "more than " : "", points),
           "Add `run_cap: N` to try N of them at random, or list fewer values.");
    }
  }
  if (!sweep.data) {
    fail(place_of(sweep, ""), "the sweep has no data to train on.",
         "Add `data: {path: FILE.csv}`. Without it, " + spelling.command("sample") + " can still draw its parameters.");
  }
}

void check_task(const Sweep& sweep, TaskKind task) {
  const std::string& name = word_for(task, kTaskWords);
  const auto other_way = [&](TaskKind wanted) {
    if (wanted == TaskKind::kGeneration) return std::string(", or set `model: dcgan`");
    const bool is_fixed = task == TaskKind::kGeneration || (sweep.data && is_text(sweep.data->use));
    return is_fixed ? "" : fmt::format(", or set `task: {}` under `data`", word_for(wanted, kTaskWords));
  };
  for (const MetricSpec& metric : kMetrics) {
    const bool is_named = metric.name == sweep.metric.name || std::ranges::count(sweep.metric.also, metric.name) > 0;
    const bool is_own = sweep.own_model && sweep.own_model->measures(metric.name);
    if (!is_named || is_own || !metric.task || metric.task == task) continue;
    fail(place_of(sweep, "metric"), fmt::format("{} has no {}.", name, metric.name),
         fmt::format("Use {}{}.", std::ranges::find(kMetrics, task, &MetricSpec::task)->name, other_way(*metric.task)));
  }
  for (const search::Parameter& parameter : sweep.search.space) {
    const ParameterSpec* spec = find_spec(sweep, parameter.name);
    if (spec == nullptr || !spec->task || spec->task == task) continue;
    fail(place_of(sweep, "parameters." + parameter.name),
         fmt::format("no trial uses {}: the task is {}.", parameter.name, name),
         fmt::format("Remove it{}.", other_way(*spec->task)));
  }
}

std::vector<std::string> output_metrics(const Sweep& sweep, TaskKind task) {
  const auto is_listed = [&](const std::string& name) { return std::ranges::count(sweep.metric.also, name) > 0; };
  std::vector<std::string> names;
  for (const MetricSpec& metric : kMetrics) {
    if (!metric.needs_outputs || metric.task != task || (sweep.own_model && sweep.own_model->measures(metric.name))) {
      continue;
    }
    if (metric.name == sweep.metric.name || is_listed(metric.name) || is_listed("all")) names.push_back(metric.name);
  }
  return names;
}

}  // namespace hfta::tuner
