#include "tuner/coordinate/refit.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "tuner/base/console.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

TensorFile refit(const Sweep& sweep, const search::Params& params, int64_t epochs, const Dataset& table) {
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
    if (std::isfinite(array.take_train_loss().front())) continue;
    clear_status();
    throw std::runtime_error(fmt::format(
        "on all the rows, the model diverged in epoch {}.\nLeave out --refit, or choose another trial.", epoch + 1));
  }
  clear_status();
  TensorFile file{.metadata = {{"preprocessing", fold.preprocessing}}};
  for (const auto& [name, tensor] : array.weights(0)) file.tensors[name] = tensor;
  return file;
}

}  // namespace hfta::tuner
