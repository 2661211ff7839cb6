#include "tuner/cli/commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "tuner/base/console.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text_table.h"
#include "tuner/cli/command_lines.h"
#include "tuner/coordinate/training_stats.h"
#include "tuner/report/output.h"

namespace hfta::tuner {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::string> looped_operators(const fused::ArrayPlan& plan) {
  const auto found = plan.operators.find(fused::Rule::kLoop);
  return found == plan.operators.end() ? std::vector<std::string>() : found->second;
}

Json as_json(const Sweep& sweep, const search::Plan& plan, const std::optional<ArrayLayout>& layout) {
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
                              {"operators_off_kernels", array.plan.off_kernels},
                              {"padded_shapes", array.plan.padded_shapes},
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

void print_layout(const ArrayLayout& layout, const search::Plan& plan) {
  constexpr size_t kMostLines = 20;
  fmt::print("Arrays:  {}{}\n", layout.arrays.size(),
             plan.trials == layout.trials ? "" : fmt::format(", for a sample of {}", counted(layout.trials, "trial")));
  std::vector<std::pair<std::string, int64_t>> kinds;
  std::map<std::string, int64_t> apart;
  RunsByBackend runs;
  for (const auto& [members, array] : layout.arrays) {
    std::string text = fmt::format("{} of {} weights, {}, {}", counted(std::ssize(members), "run"),
                                   array.weights_per_trial, array.backend, bytes_text(array.bytes));
    runs[array.backend] += std::ssize(members);
    if (!array.reason.empty()) text += ": " + array.reason;
    if (const auto looped = looped_operators(array); !looped.empty()) {
      text += fmt::format("; one trial at a time in {}", fmt::join(looped, ", "));
    }
    if (!array.off_kernels.empty()) text += fmt::format("; no kernel for {}", fmt::join(array.off_kernels, ", "));
    if (array.padded_shapes > 0) text += fmt::format("; {} shapes, padded to the largest", array.padded_shapes);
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
  if (!runs.empty()) fmt::print("Fused:   {}\n", fusion_text(runs, std::ssize(layout.arrays)));
  for (const auto& [why, count] : apart)
    fmt::print("Apart:   {} with one graph: {}\n", counted(count, "array"), printable(why));
  fmt::print("Memory:  about {} for {} at once, under a limit of {}\n", bytes_text(layout.bytes),
             counted(layout.at_once, "array"), bytes_text(layout.limit));
}

// With the flags that are not stored, and that it would be a surprise to lose.
std::string resume_command_line(const std::string& name, const StudyOptions& study) {
  const RunOptions& options = study.run;
  std::string others;
  if (options.device != "auto") others += " --device " + options.device;
  if (options.workers > 0) others += fmt::format(" --workers {}", options.workers);
  if (options.executor == "slurm") others += " --executor slurm";
  if (options.memory) others += fmt::format(" --memory {}MiB", *options.memory >> 20);
  return command_line("resume", name, study.database, others);
}

void say_leading_trial(const Outcome& outcome, const StudyOptions& options) {
  const storage::Results& results = outcome.results;
  const search::Trial* first = outcome.leader();
  if (first == nullptr) return;
  say(fmt::format(
      "No trial is complete. Trial {} leads, with {} {:.4g} after {}. For its weights: {}", first->number,
      results.sweep.objective.metric, first->scores.back().value, counted(std::ssize(first->scores), "epoch"),
      command_line("export", results.sweep.name, options.database, fmt::format(" --trial {}", first->number))));
}

void say_next_commands(const Outcome& outcome, const StudyOptions& options) {
  const auto say_command = [&](const char* command, const std::string& others, const char* purpose) {
    say(fmt::format("  {}  # {}", command_line(command, outcome.results.sweep.name, options.database, others),
                    purpose));
  };
  say("\nNext:");
  say_command("report", "", "Charts, in one HTML file");
  if (outcome.has_weights(*outcome.winner())) {
    say_command(
        "export", "",
        outcome.results.sweep.conclusion.model_file.empty() ? "The winner's weights" : "The ensemble, as one file");
    if (!outcome.dataset.columns().empty()) say_command("predict new.csv", "", "Its predictions for a table of yours");
  }
  say_command("leaderboard", " --csv trials.csv", "Every trial");
}

}  // namespace

void print_plan(const Sweep& sweep, const StudyPlan& plan, bool json) {
  const auto& [work, layout] = plan;
  if (json)
    return print_output(as_json(sweep, work, layout).dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  if (layout) print_columns(layout->columns);
  print_work(sweep, work);
  if (layout) print_layout(*layout, work);
}

void print_sample(const Sweep& sweep, int64_t count) {
  search::preview(sweep.search, count, [](const search::Trial& trial) { print_output(to_json(trial.params) + "\n"); });
}

int conclude(const Outcome& outcome, const StudyOptions& options) {
  const storage::Results& results = outcome.results;
  const std::string resume = resume_command_line(results.sweep.name, options);
  if (outcome.ending == Ending::kInterrupted) {
    say("Stopped, with nothing lost. To go on: " + resume);
    return 128 + interrupt_signal();
  }
  if (outcome.ending == Ending::kTrialFailed) {
    say(
        fmt::format("error: a trial failed, and on_failure is stop.\nTo go on without it: {}\n"
                    "Add --retry-failed to try it again.",
                    resume));
    return 1;
  }
  const search::Trial* winner = outcome.winner();
  const bool is_out_of_time = outcome.ending == Ending::kOutOfTime;
  if (is_out_of_time) say("The time limit is reached. To go on for as long again: " + resume);
  if (is_out_of_time && winner == nullptr) say_leading_trial(outcome, options);
  if (outcome.reached_target()) say("The metric's target is reached.");

  std::fputs(outcome.table().c_str(), stdout);
  if (winner != nullptr) std::fputs(outcome.baseline_line().c_str(), stdout);
  std::fflush(stdout);
  if (winner == nullptr && is_out_of_time) return 0;
  if (winner == nullptr) {
    say("error: no winner. For a trial's metrics, or the reason that it failed: " +
        command_line("show", results.sweep.name, options.database, " --trial 0"));
    return 1;
  }
  if (const std::string warning = outcome.baseline_warning(); !warning.empty()) say("warning: " + warning);
  for (const std::string& warning : outcome.edge_notes()) say("note: the winner's " + warning);
  say_next_commands(outcome, options);
  return 0;
}

}  // namespace hfta::tuner
