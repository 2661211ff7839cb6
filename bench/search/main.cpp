// Runs the search engine on objectives that another program computes, so that bench/compare_search.py can give every
// tuner the same functions. With --scaling it times the scheduler instead.
//
// Standard input has one JSON value per line. A study starts with
//   {"method": "bayes", "seed": 0, "trials": 128, "round_size": 16, "space": {"x": {"min": 0, "max": 1}, ...}}
// where a parameter may instead have "values", and may have "log", "integer" and "when": {"name": "value"}.
// Each round is printed as a list of configurations, and answered with a list of values to minimise.
// An empty list ends the study.

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "bench/search/scaling.h"
#include "search/scheduler.h"

namespace hfta::bench {
namespace {

using nlohmann::json;

search::Distribution distribution_from(const json& spec) {
  if (spec.contains("values")) {
    const auto words = spec.at("values").get<std::vector<std::string>>();
    return search::Choice{.values = {words.begin(), words.end()}};
  }
  if (spec.value("integer", false)) {
    const int64_t min = spec.at("min");
    return search::Steps{.first = min, .last_index = static_cast<uint64_t>(spec.at("max").get<int64_t>() - min)};
  }
  using Shape = search::Range::Shape;
  return search::Range{spec.value("log", false) ? Shape::kLogUniform : Shape::kUniform, spec.at("min"), spec.at("max")};
}

search::Settings settings_from(const json& study) {
  std::vector<search::Parameter> parameters;
  for (const auto& [name, spec] : study.at("space").items()) {
    parameters.push_back({name, distribution_from(spec)});
    const json when = spec.value("when", json::object());
    for (const auto& [other, word] : when.items()) {
      parameters.back().conditions.push_back({other, {word.get<std::string>()}});
    }
  }
  return {.method = study.at("method") == "bayes" ? search::Method::kBayes : search::Method::kRandom,
          .space = search::in_dependency_order(std::move(parameters)),
          .seed = study.at("seed"),
          .run_cap = study.at("trials").get<int64_t>(),
          .round_size = study.at("round_size")};
}

json to_json(const search::Params& params) {
  json object = json::object();
  for (const auto& [name, value] : params) {
    const auto number = search::to_number(value);
    object[name] = number ? json(*number) : json(search::to_text(value));
  }
  return object;
}

void run_study(const search::Settings& settings) {
  const auto scheduler = search::make_scheduler(settings);
  std::vector<search::Trial> trials;
  while (true) {
    std::vector<search::Trial> round = scheduler->decide(trials).add;
    json configurations = json::array();
    for (const search::Trial& trial : round) configurations.push_back(to_json(trial.params));
    std::cout << configurations << '\n' << std::flush;
    if (round.empty()) return;
    json values;
    std::cin >> values;
    for (size_t i = 0; i < round.size(); ++i) {
      round[i].scores = {{.value = values.at(i)}};
      round[i].state = search::State::kComplete;
      trials.push_back(std::move(round[i]));
    }
  }
}

}  // namespace
}  // namespace hfta::bench

int main(int argc, char** argv) try {
  CLI::App app("Serves the search engine to bench/compare_search.py.");
  bool scaling = false;
  app.add_flag("--scaling", scaling, "Time the scheduler on sweeps of 10,000 and 100,000 trials instead");
  CLI11_PARSE(app, argc, argv);
  if (scaling) {
    hfta::bench::print_scaling();
    return 0;
  }
  for (nlohmann::json study; !(std::cin >> std::ws).eof();) {
    std::cin >> study;
    hfta::bench::run_study(hfta::bench::settings_from(study));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
