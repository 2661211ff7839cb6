#include "tuner/cli/conclusion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "search/scheduler.h"
#include "tuner/base/console.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text_table.h"
#include "tuner/cli/command_lines.h"
#include "tuner/coordinate/progress.h"
#include "tuner/report/edges.h"
#include "tuner/report/leaderboard_text.h"
#include "tuner/task/baseline.h"

namespace hfta::tuner {
namespace {

// With the flags that are not stored, and that it would be a surprise to lose.
std::string resume_command_line(const std::string& name, const RunFlags& flags) {
  const RunOptions& options = flags.options;
  std::string others;
  if (options.device != "auto") others += " --device " + options.device;
  if (options.workers > 0) others += fmt::format(" --workers {}", options.workers);
  if (options.executor == "slurm") others += " --executor slurm";
  if (options.memory) others += fmt::format(" --memory {}MiB", *options.memory >> 20);
  return command_line("resume", name, flags.database, others);
}

void say_front_runner(const storage::Results& results, const RunFlags& flags) {
  const search::Trial* first = front_runner(results);
  if (first == nullptr) return;
  say(fmt::format(
      "No trial is complete. Trial {} leads, with {} {:.4g} after {}. For its weights: {}", first->number,
      results.sweep.objective.metric, first->scores.back().value, counted(std::ssize(first->scores), "epoch"),
      command_line("export", results.sweep.name, flags.database, fmt::format(" --trial {}", first->number))));
}

// The baseline's scores by the measures that the winner's lines give, if it has any.
std::string baseline_text(const Sweep& sweep, const Dataset& dataset, const Leaderboard& leaderboard) {
  const Baseline baseline = trivial_baseline(sweep, dataset).value_or(Baseline());
  std::vector<std::string> names = {leaderboard.sweep().objective.metric};
  for (const auto& [name, value] : leaderboard.winner()->summary.test) names.push_back(name);
  std::vector<std::string> scores;
  for (const std::string& name : names) {
    if (baseline.metrics.contains(name)) scores.push_back(name + " " + metric_text(baseline.metrics.at(name)));
  }
  if (scores.empty()) return "";
  return fmt::format("  baseline, which always gives {}: {}\n", baseline.description, fmt::join(scores, ", "));
}

void say_next_commands(const Outcome& outcome, const Standing& winner, const Dataset& dataset, const RunFlags& flags) {
  const auto say_command = [&](const char* command, const std::string& others, const char* purpose) {
    say(fmt::format("  {}  # {}", command_line(command, outcome.results.sweep.name, flags.database, others), purpose));
  };
  say("\nNext:");
  say_command("report", "", "Charts, in one HTML file");
  if (!outcome.results.runs[winner.trial->number].front().checkpoint.empty()) {
    say_command("export", "", "The winner's weights");
    if (!dataset.columns().empty()) say_command("predict new.csv", "", "Its predictions for a table of yours");
  }
  say_command("leaderboard", " --csv trials.csv", "Every trial");
}

}  // namespace

int conclude(const Outcome& outcome, const Dataset& dataset, const RunFlags& flags) {
  const storage::Results& results = outcome.results;
  const std::string resume = resume_command_line(results.sweep.name, flags);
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
  const Leaderboard leaderboard(results);
  const Standing* winner = leaderboard.winner();
  const bool is_out_of_time = outcome.ending == Ending::kOutOfTime;
  if (is_out_of_time) say("The time limit is reached. To go on for as long again: " + resume);
  if (is_out_of_time && winner == nullptr) say_front_runner(results, flags);
  if (search::reached_target(outcome.sweep.search, results.trials)) say("The metric's target is reached.");

  std::fputs(leaderboard_text(results).c_str(), stdout);
  if (winner != nullptr) std::fputs(baseline_text(outcome.sweep, dataset, leaderboard).c_str(), stdout);
  std::fflush(stdout);
  if (winner == nullptr && is_out_of_time) return 0;
  if (winner == nullptr) {
    say("error: no winner. For a trial's metrics, or the reason that it failed: " +
        command_line("show", results.sweep.name, flags.database, " --trial 0"));
    return 1;
  }
  for (const std::string& warning : edge_warnings(outcome.sweep, winner->trial->params))
    say("note: the winner's " + warning);
  say_next_commands(outcome, *winner, dataset, flags);
  return 0;
}

}  // namespace hfta::tuner
