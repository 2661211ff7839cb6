#include "tuner/report/html/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <string_view>

#include "search/bands.h"
#include "search/hyperband.h"
#include "tuner/report/analysis.h"
#include "tuner/report/html/assets.h"
#include "tuner/report/json_values.h"
#include "tuner/report/overview.h"
#include "tuner/report/text.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kMostCurvePoints = 500'000;  // About 4 MB.

// A chart needs no more digits, and the file is half the size.
Json plotted(double number) {
  return std::isfinite(number) ? Json(std::strtod(fmt::format("{:.5g}", number).c_str(), nullptr)) : Json();
}

Json sweep_section(const Leaderboard& leaderboard) {
  const storage::Sweep& sweep = leaderboard.sweep();
  return {{"name", sweep.name},
          {"method", sweep.method},
          {"data", std::filesystem::path(sweep.data.absolute_path).filename().string()},
          {"created", sweep.created},
          {"seconds", sweep.seconds},
          {"finished", sweep.finished},
          {"metric", sweep.objective.metric},
          {"maximize", sweep.objective.goal == search::Goal::kMaximize},
          {"metrics", sweep.metrics},
          {"runs", sweep.runs_per_trial()},
          {"census", trial_counts_text(leaderboard)}};
}

Json winner_section(const Leaderboard& leaderboard, const Sweep& settings) {
  const Standing* winner = leaderboard.winner();
  if (winner == nullptr) return nullptr;
  return {{"test", encode(winner->summary.test)}, {"warnings", edge_warnings(settings, winner->trial->params)}};
}

// The leaderboard's fields, but for the parameters.
Json columns_section(const Leaderboard& leaderboard) {
  Json columns = Json::array();
  for (const Field& field : leaderboard.fields) {
    if (field.name.starts_with(kParameterPrefix)) continue;
    Json cells = Json::array();
    for (const Standing& standing : leaderboard.standings) cells.push_back(encode(field.cell(standing)));
    columns.push_back({{"name", field.name}, {"higherIsBetter", field.higher_is_better}, {"cells", std::move(cells)}});
  }
  return columns;
}

Json parameters_section(const Leaderboard& leaderboard, std::span<const Dimension> dimensions) {
  Json parameters = Json::array();
  for (const Dimension& dimension : dimensions) {
    std::vector<std::string> texts;  // JavaScript would round a large integer, and print 1e-05 in another way.
    for (const search::Value& value : dimension.values) texts.push_back(exact_text(value));
    Json indices = Json::array();
    for (const Standing& standing : leaderboard.standings) {
      const std::optional<size_t> index = dimension.indices[standing.trial->number];
      indices.push_back(index ? Json(*index) : Json());
    }
    parameters.push_back({{"name", dimension.name},
                          {"numeric", dimension.is_numeric},
                          {"log", dimension.is_logarithmic},
                          {"values", texts},
                          {"indices", std::move(indices)}});
  }
  return parameters;
}

// The mean over the runs. One that ran out of patience keeps its last value.
Json mean_curve(std::span<const storage::Run> runs, const std::string& metric, int64_t epochs) {
  Json curve = Json::array();
  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    double sum = 0;
    for (const storage::Run& run : runs) sum += run.curves.at(metric).at(std::min(epoch, run.epochs()) - 1);
    curve.push_back(plotted(sum / static_cast<double>(runs.size())));
  }
  return curve;
}

Json curves_section(const Leaderboard& leaderboard) {
  const std::vector<std::string>& metrics = leaderboard.sweep().metrics;
  Json trials = Json::array();
  int64_t points = 0;
  for (const Standing& standing : leaderboard.standings) {
    if (points >= kMostCurvePoints) break;
    points += standing.summary.epochs * std::ssize(metrics);
    Json curves = Json::array();
    for (const std::string& metric : metrics) {
      curves.push_back(mean_curve(leaderboard.results->runs[standing.trial->number], metric, standing.summary.epochs));
    }
    trials.push_back(std::move(curves));
  }
  return trials;
}

// By the trial's number. Bracket i starts at rung i. Without Hyperband, there is only the first.
std::vector<size_t> brackets_of(size_t trials, const search::Settings& settings) {
  std::vector<size_t> brackets(trials);
  if (settings.method != search::Method::kHyperband) return brackets;
  const search::Hyperband hyperband(settings.hyperband);
  std::vector<size_t> ends;  // In a set of brackets.
  for (size_t end = 0; const search::Bracket& bracket : hyperband.brackets(hyperband.trials_per_set())) {
    ends.push_back(end += bracket.rungs.front().trials);
  }
  for (size_t i = 0; i < trials; ++i) brackets[i] = std::ranges::upper_bound(ends, i % ends.back()) - ends.begin();
  return brackets;
}

// The bands of `early_terminate` are the rungs of a single bracket.
Json rungs_section(const Leaderboard& leaderboard, const search::Settings& settings, std::span<const size_t> brackets) {
  std::vector<int64_t> epochs;
  if (settings.method == search::Method::kHyperband) {
    epochs = search::Hyperband(settings.hyperband).rung_epochs();
  } else if (settings.early_terminate) {
    epochs = search::band_epochs(*settings.early_terminate);  // Which may go on far past any trial's last epoch.
    int64_t most = 0;
    for (const search::Trial& trial : leaderboard.results->trials) most = std::max(most, trial.max_epochs);
    std::erase_if(epochs, [&](int64_t epoch) { return epoch > most; });
  }
  if (epochs.empty()) return nullptr;

  Json trials = Json::array();
  for (const Standing& standing : leaderboard.standings) {
    const search::Trial& trial = *standing.trial;
    const size_t bracket = brackets[trial.number];
    Json scores = Json::array();
    for (size_t rung = bracket; rung < epochs.size() && epochs[rung] <= std::ssize(trial.scores); ++rung) {
      scores.push_back(plotted(trial.scores[epochs[rung] - 1].value));
    }
    trials.push_back({{"bracket", bracket}, {"scores", std::move(scores)}});
  }
  return {{"epochs", epochs}, {"trials", std::move(trials)}};
}

Json arrays_section(std::span<const storage::Array> arrays) {
  Json list = Json::array();
  for (const storage::Array& array : arrays) {
    list.push_back({{"number", array.number},
                    {"kind", array.backend + " on " + array.device},
                    {"width", array.members.size()},
                    {"throughput", plotted(array.usage.throughput.value_or(NAN))},
                    {"state", array_state(array)}});
  }
  return list;
}

Json parsed_or_null(const std::string& json) { return json.empty() ? Json() : Json::parse(json); }

// All that the report shows, as the JSON that web/data.js describes.
std::string page_data(const Leaderboard& leaderboard, std::span<const storage::Array> arrays) {
  const std::vector<search::Trial>& trials = leaderboard.results->trials;
  const Sweep settings = sweep_from_json(leaderboard.sweep().settings, leaderboard.sweep().name);
  const std::vector<Dimension> dimensions = dimensions_of(settings.search.space, trials);
  const std::vector<size_t> brackets = brackets_of(trials.size(), settings.search);
  const std::optional<Importance> importance = estimate_importance(trials, settings.search.goal, dimensions, brackets);
  const std::vector<std::optional<Period>> periods = trial_periods(trials.size(), arrays);
  Json reasons = Json::array();
  Json ended = Json::array();
  for (const Standing& standing : leaderboard.standings) {
    const std::optional<Period>& period = periods[standing.trial->number];
    reasons.push_back(reason(leaderboard, standing));
    ended.push_back(plotted(period ? period->ended : NAN));
  }
  return dump(
      {{"sweep", sweep_section(leaderboard)},
       {"winner", winner_section(leaderboard, settings)},
       {"ensemble", parsed_or_null(leaderboard.sweep().conclusion.ensemble)},
       {"errors", parsed_or_null(leaderboard.sweep().conclusion.errors)},
       {"columns", columns_section(leaderboard)},
       {"parameters", parameters_section(leaderboard, dimensions)},
       {"reasons", std::move(reasons)},
       {"ended", std::move(ended)},
       {"curves", curves_section(leaderboard)},
       {"importance", importance ? Json{{"shares", importance->shares}, {"explained", importance->explained}} : Json()},
       {"rungs", rungs_section(leaderboard, settings.search, brackets)},
       {"arrays", arrays_section(arrays)}});
}

// In JSON a "<" can only be in a string. Written as an escape, it cannot end the script element or open a comment.
std::string for_script_element(std::string_view json) {
  std::string safe;
  for (const char c : json) c == '<' ? safe += "\\u003c" : safe += c;
  return safe;
}

// Replaces each {{name}}. What it puts in is not searched again.
std::string fill_in(std::string_view form, const std::map<std::string_view, std::string_view>& parts) {
  std::string page;
  for (size_t open = form.find("{{"); open != std::string_view::npos; open = form.find("{{")) {
    const size_t close = form.find("}}", open);
    page.append(form.substr(0, open)).append(parts.at(form.substr(open + 2, close - open - 2)));
    form.remove_prefix(close + 2);
  }
  return page.append(form);
}

}  // namespace

bool report_has_charts() { return hfta_plotly_js[0] != 0; }

std::string html_report(const Leaderboard& leaderboard, std::span<const storage::Array> arrays) {
  const std::string data = for_script_element(page_data(leaderboard, arrays));
  return fill_in(hfta_page_html,
                 {{"style", hfta_page_css}, {"data", data}, {"plotly", hfta_plotly_js}, {"script", hfta_page_js}});
}

}  // namespace hfta::tuner
