#include "tuner/study/refit.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "common/spelling.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

int64_t refit_epochs(const search::Trial& trial, const storage::Summary& summary) {
  const std::vector<int64_t>& scored = summary.scored_epochs;
  if (!search::has_result(trial) || scored.empty()) {
    throw InputError(
        fmt::format("trial {} has no score, so it is not known how long to train it: its state is {}.\n"
                    "Choose another trial.",
                    trial.number, search::to_text(trial.state)));
  }
  return std::llround(std::reduce(scored.begin(), scored.end(), 0.0) / static_cast<double>(scored.size()));
}

TensorFile refit(const Sweep& sweep, const search::Params& params, int64_t epochs, const Dataset& table) {
  if (trial_settings(sweep, params).schedule == "plateau") {
    throw InputError("a schedule on a plateau needs validation rows, so the trial cannot train on all.\nLeave out " +
                     spell("refit") + ".");
  }
  Problem problem(sweep, table.unsplit(), {.device = "cpu"});
  const Feed feed = problem.feed(params, 0);
  const Fold& fold = problem.fold(feed);
  const std::shared_ptr<fused::Fuser> fuser = problem.fuser(feed, fold.validation);
  const std::array recipes = {problem.recipe(params, 0)};
  fused::Array array = fuser->make_array(recipes, fuser->plan(recipes).front().backend);
  const std::unique_ptr<BatchSource> batches = problem.batches(feed);
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    show_status(fmt::format("Training again: epoch {} of {}", epoch + 1, epochs));
    for (int64_t step = 0; step < batches->steps_per_epoch(); ++step) array.train_step(batches->at(epoch, step));
    if (interrupt_signal() != 0) throw std::runtime_error("training on all the rows was interrupted.");
    if (const double loss = array.take_train_loss().front(); std::isfinite(loss)) {
      array.end_epoch(0, {{"train_loss", loss}});
      continue;
    }
    clear_status();
    throw std::runtime_error(
        fmt::format("on all the rows, the model diverged in epoch {}.\nLeave out {}, or choose another trial.",
                    epoch + 1, spell("refit")));
  }
  clear_status();
  TensorFile file{.metadata = {{"preprocessing", fold.preprocessing}}};
  for (const auto& [name, tensor] : array.weights(0)) file.tensors[name] = tensor;
  return file;
}

}  // namespace hfta::tuner
