#include "tests/tuner/sweep/reading.h"

#include "search/plan.h"
#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

std::string indented(const std::string& text) {
  std::string result = "  ";
  for (const char c : text) result += c == '\n' ? std::string("\n  ") : std::string(1, c);
  return result + "\n";
}

}  // namespace

Sweep parse(const std::string& text, const std::vector<std::string>& overrides) {
  return parse_sweep(text, "s.yaml", overrides);
}

std::string with_data(const std::string& parameters, const std::string& rest, const std::string& method) {
  return "method: " + method + "\ndata: d.csv\nparameters:\n" + indented(parameters) + rest;
}

std::string without_data(const std::string& parameters, const std::string& method) {
  return "method: " + method + "\nname: any\nparameters:\n" + indented(parameters);
}

std::string refusal(const std::string& text, const std::vector<std::string>& overrides) {
  try {
    (void)parse(text, overrides);
    return "accepted";
  } catch (const InputError& error) {
    return error.what();
  }
}

std::vector<std::string> sample(const Sweep& sweep, int64_t count) {
  std::vector<std::string> lines;
  search::preview(sweep.search, count, [&](const search::Trial& trial) { lines.push_back(to_json(trial.params)); });
  return lines;
}

}  // namespace hfta::tuner
