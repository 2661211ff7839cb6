#include "tuner/coordinate/winner.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <c10/core/DeviceGuard.h>
#include <fmt/format.h>

#include <array>
#include <cmath>

#include "common/spelling.h"
#include "fused/core/errors.h"
#include "fused/registry.h"
#include "storage/scores.h"
#include "tuner/base/console.h"
#include "tuner/base/safetensors.h"
#include "tuner/train/scoring.h"

namespace hfta::tuner {
namespace {

using Weights = std::vector<fused::NamedTensor>;

// The share by which rounding may move a number.
double rounding_of(fused::Precision precision) {
  return precision == fused::Precision::kFp32 ? 1e-5 : precision == fused::Precision::kBf16 ? 4e-3 : 1e-3;
}

Weights nudged(Weights weights, double share, at::Generator& generator) {
  for (auto& [name, tensor] : weights) {
    if (name.starts_with(fused::kStatePrefix) || !tensor.is_floating_point()) continue;
    tensor = tensor.addcmul(tensor, at::randn(tensor.sizes(), generator, tensor.options()), share);
  }
  return weights;
}

// A line for each metric that is too far from the stored one.
std::string differences(Problem& problem, const search::Trial& trial, int64_t index, const storage::Run& run,
                        int64_t epoch, const Weights& weights) {
  const Feed feed = problem.feed(trial.params, index);
  const Rows& rows = problem.fold(feed).validation;
  const std::array recipes = {problem.recipe(trial.params, index).plain()};
  fused::Array array = problem.fuser(feed, rows)->make_array(recipes, fused::kUnfused);
  const std::unique_ptr<BatchSource> batches = problem.scoring_batches(feed, rows);
  const auto score = [&] { return score_array(problem, feed, array, *batches, "val_").front(); };
  array.set_weights(0, weights);
  array.set_steps(0, epoch * problem.batches(feed)->steps_per_epoch());
  const storage::Metrics plain = score();

  const double rounding = rounding_of(recipes[0].precision);
  storage::Metrics spread;
  const auto describe = [&] {
    std::string lines;
    for (const auto& [name, value] : plain) {
      const double stored = run.curves.at(name).at(epoch - 1);
      if (stored == value || (std::isnan(stored) && std::isnan(value))) continue;
      if (std::abs(stored - value) <= 10 * rounding * std::abs(value) + 1e-7 + 4 * spread[name]) continue;
      lines += fmt::format("\n  {} is {:.6g} in the leaderboard, and {:.6g} now", name, stored, value);
    }
    return lines;
  };
  if (describe().empty()) return {};
  if (const double again = score().at("val_loss"); std::abs(again - plain.at("val_loss")) > 1e-7 * std::abs(again)) {
    say("note: the best trial cannot be scored again as a check, since each validation changes its state.");
    return {};
  }
  // Rounding can tip a row into another class, so measure how far scores move when the weights are nudged by as much.
  constexpr int kMostScores = 12;
  at::Generator generator = at::detail::createCPUGenerator(0);
  for (int count = 0; count < kMostScores && !describe().empty(); ++count) {
    array.set_weights(0, nudged(weights, rounding, generator));
    for (const auto& [name, value] : score()) spread[name] = std::fmax(spread[name], std::abs(value - plain.at(name)));
  }
  return describe();
}

storage::Metrics test_metrics(Problem& problem, const Feed& feed, const fused::Recipe& recipe,
                              const std::filesystem::path& checkpoint) {
  const c10::DeviceGuard guard(problem.device());
  const Rows& rows = problem.fold(feed).test;
  const std::shared_ptr<fused::Fuser> fuser = problem.fuser(feed, rows);
  const std::array recipes = {recipe};
  for (std::string backend = fuser->plan(recipes).front().backend;;) {
    try {
      fused::Array array = fuser->make_array(recipes, backend, /*blank=*/std::array<int64_t, 1>{0});
      array.set_weights(0, read_snapshot(checkpoint).weights);
      return score_array(problem, feed, array, *problem.scoring_batches(feed, rows), "test_").front();
    } catch (const std::exception& error) {
      const std::optional<std::string> lighter = fused::lighter_backend(backend, problem.kernels());
      if (!fused::is_out_of_memory(error) || !lighter) throw;
      backend = *lighter;
    }
  }
}

// Runs `score`. If a checkpoint is lost or memory runs out, warns of the consequence and returns false.
bool try_to_score(const std::function<void()>& score, const std::string& consequence, const std::string& fix = "") {
  try {
    score();
    return true;
  } catch (const CheckpointError& error) {
    say(fmt::format("warning: {}\nSo {}.", describe(error), consequence));
  } catch (const std::exception& error) {
    if (!fused::is_out_of_memory(error)) throw;
    say(fmt::format("warning: {}.\nSo {}{}.", describe(error), consequence, fix));
  }
  return false;
}

}  // namespace

void test_winner(Problem& problem, Ledger& ledger) {
  const std::optional<int64_t> winner = storage::winner(ledger.results());
  if (!winner) return;
  const search::Trial& trial = ledger.results().trials[*winner];
  const std::string fix = fmt::format(" yet: {} with more {} gives it", spelling.command("resume"), spell("memory"));
  for (int64_t index = 0; index < problem.sweep().runs_per_trial(); ++index) {
    const storage::Run& run = ledger.results().runs[*winner][index];
    const Feed feed = problem.feed(trial.params, index);
    if (problem.fold(feed).test.size() == 0 || !run.test.empty()) continue;
    const auto score = [&] {
      const fused::Recipe recipe = problem.recipe(trial.params, index).plain();
      ledger.set_test_metrics(*winner, index, test_metrics(problem, feed, recipe, ledger.folder() / run.checkpoint));
    };
    if (!try_to_score(score, fmt::format("trial {} has no test score", *winner), fix)) return;
  }
}

void check_winner(Problem& problem, const Ledger& ledger) {
  const std::optional<int64_t> winner = storage::winner(ledger.results());
  if (!winner || !problem.sweep().own_model) return;
  const c10::DeviceGuard guard(problem.device());
  const std::vector<storage::Run>& runs = ledger.results().runs[*winner];
  const std::vector<int64_t> epochs = storage::summarize(runs, ledger.results().sweep.objective).scored_epochs;
  for (int64_t index = 0; index < std::ssize(epochs); ++index) {
    const storage::Run& run = runs[index];
    if (run.checkpoint.empty()) continue;
    std::string lines;
    const auto score = [&] {
      const Weights weights = read_snapshot(ledger.folder() / run.checkpoint).weights;
      lines = differences(problem, ledger.results().trials[*winner], index, run, epochs[index], weights);
    };
    if (!try_to_score(score, fmt::format("trial {} was not scored again as a check", *winner))) return;
    if (lines.empty()) continue;
    throw std::runtime_error(fmt::format(
        "the best trial, {}, does not repeat its scores when {} is built anew and given its checkpoint:{}\n"
        "So the leaderboard cannot be trusted, though all of it is stored. The code may keep state where no checkpoint "
        "reaches, such as in a file or a C extension, or read the time. Move that into the module, and start a new "
        "sweep.",
        *winner, problem.sweep().own_model->name, lines));
  }
}

}  // namespace hfta::tuner
