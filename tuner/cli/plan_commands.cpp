#include "tuner/cli/plan_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "search/plan.h"
#include "tuner/base/console.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text_table.h"
#include "tuner/cli/inputs.h"
#include "tuner/coordinate/planner.h"
#include "tuner/report/output.h"

namespace hfta::tuner {
namespace {

using Json = nlohmann::ordered_json;

// The arrays that some typical trials would form.
struct Layout {
  int64_t trials = 0;
  std::vector<PlannedArray> arrays;
  int64_t at_once = 0;  // How many of the largest arrays can train together.
  int64_t bytes = 0;    // Theirs.
  int64_t limit = 0;
  std::vector<ColumnDecision> columns;
};

Layout lay_out(const Sweep& sweep, const RunOptions& options) {
  constexpr int64_t kMostTrials = 256;
  fused::use_one_core();
  const Dataset dataset(*sweep.data);
  introduce_data(sweep, dataset);
  const Machine machine = claim_machine_aloud(options, dataset, sweep);
  Problem problem(sweep, dataset, options, machine);
  const std::vector<search::Trial> trials =
      search::typical_trials(sweep.search, std::min(kMostTrials, sweep.search.round_size));
  std::vector<Candidate> candidates;
  for (const search::Trial& trial : trials) {
    for (int64_t run = 0; run < sweep.runs_per_trial(); ++run) {
      candidates.push_back({{trial.number, run, trial.max_epochs}, &trial.params});
    }
  }
  Layout layout{.trials = std::ssize(trials),
                .arrays = plan_arrays(problem, candidates, fused::WidthController(machine.for_one_array)),
                .limit = machine.memory,
                .columns = dataset.columns()};
  std::multiset<int64_t, std::greater<>> sizes;
  for (const PlannedArray& array : layout.arrays) sizes.insert(array.plan.bytes);
  for (const int64_t bytes : sizes) {
    if (layout.at_once == problem.threads() || (layout.at_once > 0 && layout.bytes + bytes > machine.for_all_arrays))
      break;
    ++layout.at_once;
    layout.bytes += bytes;
  }
  return layout;
}

std::vector<std::string> looped_operators(const fused::ArrayPlan& plan) {
  const auto found = plan.operators.find(fused::Rule::kLoop);
  return found == plan.operators.end() ? std::vector<std::string>() : found->second;
}

Json as_json(const Sweep& sweep, const search::Plan& plan, const std::optional<Layout>& layout) {
  Json json = {{"trials", plan.trials ? Json(*plan.trials) : Json()},
               {"epochs", plan.epochs ? Json(*plan.epochs) : Json()},
               {"epochs_are_exact", plan.epochs_are_exact},
               {"runs_per_trial", sweep.runs_per_trial()}};
  for (const search::Bracket& bracket : plan.brackets) {
    Json rungs = Json::array();
    for (const search::Rung& rung : bracket.rungs) rungs.push_back({{"trials", rung.trials}, {"epochs", rung.epochs}});
    json["brackets"].push_back(rungs);
    json["bracket_repeats"].push_back(bracket.times);
  }
  if (!layout) return json;
  for (const ColumnDecision& column : layout->columns) {
    json["columns"].push_back({{"number", column.number},
                               {"name", column.name.empty() ? Json() : Json(column.name)},
                               {"use", column.use},
                               {"inputs", column.inputs},
                               {"missing", column.missing},
                               {"detail", column.detail}});
  }
  json["sampled_trials"] = layout->trials;
  json["memory_bytes"] = layout->bytes;
  json["memory_limit_bytes"] = layout->limit;
  for (const PlannedArray& array : layout->arrays) {
    json["arrays"].push_back({{"backend", array.plan.backend},
                              {"width", array.members.size()},
                              {"weights_per_trial", array.plan.weights_per_trial},
                              {"memory_bytes", array.plan.bytes},
                              {"looped_operators", looped_operators(array.plan)},
                              {"sections", array.plan.sections},
                              {"operators_apart", array.plan.operators_apart},
                              {"why_apart", array.plan.why_apart.empty() ? Json() : Json(array.plan.why_apart)},
                              {"reason", array.plan.reason.empty() ? Json() : Json(array.plan.reason)}});
  }
  return json;
}

void print_columns(const std::vector<ColumnDecision>& columns) {
  constexpr size_t kMostLines = 100;
  if (columns.empty()) return;
  std::vector<std::vector<std::string>> rows = {{"column", "name", "use", "inputs", "missing", "detail"}};
  for (const ColumnDecision& column : std::span(columns).first(std::min(columns.size(), kMostLines))) {
    rows.push_back({std::to_string(column.number), fmt::format("{:.40}", column.name), column.use,
                    std::to_string(column.inputs), std::to_string(column.missing), column.detail});
  }
  fmt::print("{}", text_table(rows));
  if (columns.size() > kMostLines) fmt::print("and {} more columns, which --json lists\n", columns.size() - kMostLines);
  fmt::print("\n");
}

void print_work(const Sweep& sweep, const search::Plan& plan) {
  fmt::print("Sweep:   {} ({})\n", printable(sweep.name), search::to_text(sweep.search.method));
  fmt::print("Trials:  {}{}\n", plan.trials ? std::to_string(*plan.trials) : "no limit: it runs until it is stopped",
             sweep.runs_per_trial() > 1 ? fmt::format(", each of {} runs", sweep.runs_per_trial()) : "");
  if (plan.epochs && sweep.data) {
    const bool may_stop_early = sweep.patience || sweep.search.early_terminate || sweep.search.target;
    fmt::print("Epochs:  {}{}{}{}\n", plan.epochs_are_exact ? "" : "about ", *plan.epochs,
               sweep.runs_per_trial() > 1 ? fmt::format(" times {}", sweep.runs_per_trial()) : "",
               may_stop_early ? ", or fewer by stopping early" : "");
  }
  for (const search::Bracket& bracket : plan.brackets) {
    std::vector<std::string> rungs;
    rungs.reserve(bracket.rungs.size());
    for (const search::Rung& rung : bracket.rungs)
      rungs.push_back(fmt::format("{} to epoch {}", rung.trials, rung.epochs));
    fmt::print("Bracket: {}{}\n", fmt::join(rungs, ", "),
               bracket.times > 1 ? fmt::format(" ({} times)", bracket.times) : "");
  }
}

std::string partial_text(const fused::ArrayPlan& plan) {
  size_t calls = 0;
  for (const auto& [rule, names] : plan.operators) calls += names.size();
  std::string text = fmt::format("; {} graphs, which share {} of {} operators", plan.sections.size(),
                                 calls - plan.operators_apart.size(), calls);
  const std::set<std::string> names(plan.operators_apart.begin(), plan.operators_apart.end());
  return names.empty() ? text : fmt::format("{} and differ in {}", text, fmt::join(names, ", "));
}

void print_layout(const Layout& layout, const search::Plan& plan) {
  constexpr size_t kMostLines = 20;
  fmt::print("Arrays:  {}{}\n", layout.arrays.size(),
             plan.trials == layout.trials ? "" : fmt::format(", for a sample of {}", counted(layout.trials, "trial")));
  std::vector<std::pair<std::string, int64_t>> kinds;
  std::map<std::string, int64_t> apart;
  for (const auto& [members, array] : layout.arrays) {
    std::string text = fmt::format("{} of {} weights, {}, {}", counted(std::ssize(members), "run"),
                                   array.weights_per_trial, array.backend, bytes_text(array.bytes));
    if (!array.reason.empty()) text += ": " + array.reason;
    if (const auto looped = looped_operators(array); !looped.empty()) {
      text += fmt::format("; one trial at a time in {}", fmt::join(looped, ", "));
    }
    if (!array.sections.empty()) text += partial_text(array);
    if (!array.why_apart.empty()) ++apart[array.why_apart];
    const auto same = std::ranges::find(kinds, text, &std::pair<std::string, int64_t>::first);
    ++(same == kinds.end() ? kinds.emplace_back(text, 0) : *same).second;
  }
  for (size_t i = 0; i < std::min(kinds.size(), kMostLines); ++i) {
    fmt::print("  {:>6} x {}\n", kinds[i].second, printable(kinds[i].first));
  }
  if (kinds.size() > kMostLines)
    fmt::print("         and {} more kinds, which --json lists\n", kinds.size() - kMostLines);
  for (const auto& [why, count] : apart)
    fmt::print("Apart:   {} with one graph: {}\n", counted(count, "array"), printable(why));
  fmt::print("Memory:  about {} for {} at once, under a limit of {}\n", bytes_text(layout.bytes),
             counted(layout.at_once, "array"), bytes_text(layout.limit));
}

}  // namespace

void plan_command(const std::filesystem::path& file, const RunFlags& flags, bool json) {
  const Sweep sweep = read_sweep_aloud(file, flags);
  std::optional<Layout> layout;
  if (sweep.data) {
    check_runnable(sweep);
    layout = lay_out(sweep, flags.options);
  } else {
    say("note: the file has no `data` section, so its trials are only counted.");
  }
  const search::Plan plan = search::plan(sweep.search);
  if (json)
    return print_output(as_json(sweep, plan, layout).dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  if (layout) print_columns(layout->columns);
  print_work(sweep, plan);
  if (layout) print_layout(*layout, plan);
}

void sample_command(const std::filesystem::path& file, const RunFlags& flags, int64_t count) {
  search::preview(read_sweep_aloud(file, flags).search, count,
                  [](const search::Trial& trial) { print_output(to_json(trial.params) + "\n"); });
}

}  // namespace hfta::tuner
