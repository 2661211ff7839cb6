#include "tuner/sweep/default_sizes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace hfta::tuner {
namespace {

// Few rows need folds, or luck picks the winner. Many rows need larger batches.
struct SizeClass {
  int64_t most_rows;
  int64_t folds;
  int64_t batch_size;
  int64_t epochs;
  double seconds;  // What the sweep may take, by `seconds_per_model`.
};

constexpr auto kSizeClasses = std::to_array<SizeClass>({
    {500, 5, 32, 60, 15},
    {2'000, 5, 32, 60, 45},
    {8'000, 3, 64, 40, 80},
    {25'000, 1, 128, 40, 110},
    {60'000, 1, 256, 30, 110},
    {std::numeric_limits<int64_t>::max(), 1, 256, 30, 300},
});

struct ModelSize {
  int64_t width, most_bins, splits;
};

// From the best to the cheapest.
constexpr auto kModelSizes =
    std::to_array<ModelSize>({{128, 32, 24}, {64, 32, 24}, {64, 8, 24}, {64, 4, 8}, {64, 2, 2}, {64, 0, 0}});
constexpr int64_t kLeastTrials = 16, kMostTrials = 64, kLeastEpochs = 5;
constexpr int64_t kMostStepsPerEpoch = 600;
constexpr double kTrainedShare = 0.85;

// For one model on all the rows, on one core at 60 GFLOP/s.
double seconds_per_model(const TableOutline& table, const DefaultSizes& sizes) {
  double binned = 0;
  for (const int64_t bins : sizes.bins) binned += static_cast<double>(table.count_bins(bins, sizes.splits));
  const double inputs = static_cast<double>(table.inputs) + binned / static_cast<double>(sizes.bins.size());
  const auto width = static_cast<double>(sizes.width), batch = static_cast<double>(sizes.batch_size);
  const double first = inputs * width, others = width * (2 * width + static_cast<double>(table.outputs));
  const double per_row = (4 * first + 6 * others) / 60e9 + inputs * 2e-9;
  const double penalised = sizes.most_l1 > 0 ? 2 * first : 0;
  const double per_step = 40e-6 + (first + penalised + others + 8 * static_cast<double>(table.embedded)) * 1e-9;
  const double steps = sizes.steps_per_epoch > 0 ? static_cast<double>(sizes.steps_per_epoch)
                                                 : std::ceil(static_cast<double>(table.rows) / batch);
  return static_cast<double>(sizes.epochs) * steps * (per_step + batch * per_row);
}

}  // namespace

DefaultSizes default_sizes(const TableOutline& table) {
  const SizeClass& size = *std::ranges::lower_bound(kSizeClasses, table.rows, {}, &SizeClass::most_rows);
  // In order, the first of many folds would have few rows to train on.
  DefaultSizes sizes{.folds = table.is_in_order ? std::min<int64_t>(size.folds, 3) : size.folds,
                     .batch_size = size.batch_size,
                     .epochs = size.epochs,
                     .steps_per_epoch = table.rows > kMostStepsPerEpoch * size.batch_size ? kMostStepsPerEpoch : 0,
                     .ensemble = size.folds > 1 ? 16 : 8};
  // It falls as the noise in a weight's gradient does. With many rows it costs more time than it is worth.
  if (sizes.folds > 1) sizes.most_l1 = 0.02 / std::sqrt(table.rows);
  const double models_per_trial =
      kTrainedShare * (sizes.folds > 1 ? static_cast<double>(sizes.folds - 1) : kTrainedShare);
  const double least_models = kLeastTrials * models_per_trial + static_cast<double>(sizes.ensemble);
  double models = 0;
  for (const auto& [width, bins, splits] : kModelSizes) {
    sizes.width = width;
    sizes.splits = splits;
    sizes.bins = {bins};
    if (bins >= 8 && table.count_bins(bins, 0) > table.count_bins(bins / 4, 0)) sizes.bins = {bins / 4, bins};
    if (sizes.bins.front() >= 8) sizes.bins.insert(sizes.bins.begin(), 0);
    models = size.seconds / seconds_per_model(table, sizes);
    if (models >= least_models) break;
  }
  if (models < least_models)
    sizes.epochs =
        std::max(kLeastEpochs, static_cast<int64_t>(static_cast<double>(sizes.epochs) * models / least_models));
  const auto trials = static_cast<int64_t>((models - static_cast<double>(sizes.ensemble)) / models_per_trial);
  sizes.trials = std::clamp(trials / 8 * 8, kLeastTrials, kMostTrials);
  return sizes;
}

}  // namespace hfta::tuner
