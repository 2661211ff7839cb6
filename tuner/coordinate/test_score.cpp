#include "tuner/coordinate/test_score.h"

#include <fmt/format.h>

#include <array>

#include <c10/core/DeviceGuard.h>
#include "fused/core/out_of_memory.h"
#include "fused/registry.h"
#include "storage/scores.h"
#include "tuner/base/console.h"
#include "tuner/base/safetensors.h"
#include "tuner/coordinate/recovery.h"
#include "tuner/train/scoring.h"

namespace hfta::tuner {
namespace {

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
      const std::unique_ptr<BatchSource> batches = problem.scoring_batches(rows);
      return score_array(problem, feed, array, *batches, "test_").front();
    } catch (const std::exception& error) {
      const std::optional<std::string> lighter = fused::lighter_backend(backend, problem.kernels());
      if (!fused::is_out_of_memory(error) || !lighter) throw;
      backend = *lighter;
    }
  }
}

}  // namespace

void test_winner(Problem& problem, Ledger& ledger) {
  const std::optional<int64_t> winner = storage::winner(ledger.results());
  if (!winner) return;
  const search::Trial& trial = ledger.results().trials[*winner];
  for (int64_t index = 0; index < problem.sweep().runs_per_trial(); ++index) {
    const storage::Run& run = ledger.results().runs[trial.number][index];
    const Feed feed = problem.feed(trial.params, index);
    if (problem.fold(feed).test.size() == 0 || !run.test.empty()) continue;

    storage::Metrics metrics;
    try {
      metrics = test_metrics(problem, feed, problem.recipe(trial.params, index), ledger.folder() / run.checkpoint);
    } catch (const CheckpointError& error) {
      return say(fmt::format("warning: {}\nSo trial {} has no test score.", describe(error), trial.number));
    } catch (const std::exception& error) {
      if (!fused::is_out_of_memory(error)) throw;
      return say(fmt::format("warning: {}.\nSo trial {} has no test score yet: `resume` with more --memory gives it.",
                             describe(error), trial.number));
    }
    ledger.set_test_metrics(trial.number, index, std::move(metrics));
  }
}

}  // namespace hfta::tuner
