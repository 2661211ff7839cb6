#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "search/plan.h"
#include "tests/fuzz/targets.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text.h"
#include "tuner/data/table/cells.h"
#include "tuner/report/query.h"
#include "tuner/sweep/changes.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::fuzz {
namespace {

using namespace tuner;

constexpr SizeLimit kSmall = {1 << 16, "a fuzzer's input", ""};

std::vector<std::string> split_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Node scalar(const std::string& text) { return {.kind = Node::Kind::kScalar, .text = text}; }

bool is_utf8(const std::string& text) {
  using Json = nlohmann::json;
  const auto dump = [&](Json::error_handler_t handler) { return Json(text).dump(-1, ' ', false, handler); };
  return dump(Json::error_handler_t::ignore) == dump(Json::error_handler_t::replace);
}

// A sweep that was accepted must draw its trials, and come back from the database as it went in.
void use_sweep(const Sweep& read) {
  try {
    search::preview(read.search, 3, [&](const search::Trial& trial) {
      require(is_utf8(to_json(trial.params)), "parameters are UTF-8");
      if (read.data) (void)trial_settings(read, trial.params);
    });
    if (!read.data) return;
    const std::string json = to_json(read);
    require(nlohmann::json::accept(json), "stored settings are JSON");
    const Sweep stored = sweep_from_json(json, "stored");
    require(to_json(stored) == json && compare(stored, read).fields.empty(), "stored settings mean the same");
  } catch (const InputError& error) {
    require(false, error.what());
  }
}

storage::Results some_results() {
  storage::Results results{
      .sweep = {.objective = {.metric = "val_loss"}, .metrics = {"val_loss"}, .preprocessing = {"{}"}}};
  const std::vector<search::Value> values = {0.5, int64_t{2}, "sgd", true, std::monostate(), INFINITY};
  for (const search::Value& value : values) {
    const int64_t number = std::ssize(results.trials);
    const search::State state = number == 1 ? search::State::kDiverged : search::State::kComplete;
    results.runs.push_back({{.state = state, .curves = {{"val_loss", {number == 1 ? NAN : 0.1 * number}}}}});
    results.trials.push_back({.number = number,
                              .params = {{"x", value}, {"lr", 0.01 * number}},
                              .state = state,
                              .max_epochs = 1,
                              .scores = storage::scores(results.runs.back(), results.sweep.objective)});
  }
  return results;
}

}  // namespace

void text(const std::string& bytes) {
  // The first line names the encoding, if it is the name of one.
  const std::string name = bytes.substr(0, bytes.find('\n'));
  const bool is_named = name.size() < bytes.size() && is_known_encoding(name);
  const std::string decoded =
      decode_text(bytes.substr(is_named ? name.size() + 1 : 0), "f", kSmall, is_named ? name : "");
  require(is_utf8(decoded), "text is UTF-8");
  require(decoded.find('\r') == std::string::npos && decoded.find('\0') == std::string::npos, "text is plain");
}

void numbers(const std::string& bytes) {
  for (const char mark : {'.', ','}) require(!std::isnan(parse_number(bytes, mark).value_or(0)), "a number is not NaN");
  if (const auto whole = whole_number(bytes)) {
    require(parse_number(bytes, '.') == static_cast<double>(*whole), "flags and tables agree on a whole number");
  }
  require(byte_count(bytes).value_or(1) > 0, "a size is above 0");
  accepts([](const std::string& text) { (void)read_integer(scalar(text), "x"); }, bytes);
  accepts([](const std::string& text) { require(std::isfinite(read_real(scalar(text), "x")), "finite"); }, bytes);
  accepts([](const std::string& text) { require(std::isfinite(read_duration(scalar(text), "x", {})), "finite"); },
          bytes);
  (void)read_untyped(scalar(bytes));
}

void sweep(const std::string& bytes) {
  constexpr std::string_view kFlag = "--set ";
  std::string file;
  std::vector<std::string> overrides;
  for (const std::string& line : split_lines(decode_text(bytes, "s.yaml", kSmall))) {
    if (line.starts_with(kFlag)) {
      overrides.push_back(line.substr(kFlag.size()));
    } else {
      file += line + "\n";
    }
  }
  use_sweep(parse_sweep(file, "s.yaml", overrides));
}

void layers(const std::string& bytes) {
  sweep("{method: random, data: d.csv, parameters: {model: layers, n: [1, 2]}, layers: [" + bytes + "]}");
}

void query(const std::string& bytes) {
  static const storage::Results kResults = some_results();
  static const Leaderboard kLeaderboard(kResults);
  Query asked{.filters = split_lines(bytes)};
  if (!asked.filters.empty()) {
    asked.sort = asked.filters.front();
    asked.filters.erase(asked.filters.begin());
  }
  const Selection selection = select(kLeaderboard, asked);
  require(!asked.filters.empty() || selection.matches == kResults.trials.size(), "sorting loses no trial");
}

}  // namespace hfta::fuzz
