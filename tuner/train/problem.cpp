#include "tuner/train/problem.h"

#include <algorithm>
#include <functional>
#include <mutex>

#include "fused/registry.h"
#include "search/plan.h"
#include "tuner/data/tensor_source.h"

namespace hfta::tuner {
namespace {

// Every capture asks for variant 0, and drawing a batch takes time in line with the table, so those are kept.
class ExampleMaker {
 public:
  ExampleMaker(Rows rows, c10::Device device) : rows_(std::move(rows)), device_(device) {}

  Batch make(int64_t count, int64_t variant) {
    Batch batch = variant == 0 ? usual(count) : example_batch(rows_, count, variant);
    for (at::Tensor& tensor : batch) {
      tensor = tensor.to(device_, tensor.scalar_type(), /*non_blocking=*/false, /*copy=*/variant == 0);
    }
    return batch;
  }

 private:
  Batch usual(int64_t count) {
    const std::scoped_lock lock(mutex_);
    if (!usual_.contains(count)) usual_.emplace(count, example_batch(rows_, count, 0));
    return usual_.at(count);
  }

  Rows rows_;
  c10::Device device_;
  std::mutex mutex_;
  std::map<int64_t, Batch> usual_;
};

// Later variants have the same rows in another order.
Batch loaded_example(const std::shared_ptr<const Loader>& loader, size_t shape, c10::Device device, int64_t variant) {
  const std::vector<Batch>& batches = loader->shapes[shape];
  const Batch& chosen = batches[variant % batches.size()];
  Batch batch = example_batch(rows_of_tensors(chosen, c10::kCPU), chosen[0].size(0), variant);
  for (at::Tensor& tensor : batch) tensor = tensor.to(device);
  return batch;
}

std::vector<fused::Examples::Shape> shapes_of(const Rows& rows, const Feed& feed, c10::Device device) {
  std::vector<fused::Examples::Shape> shapes;
  if (!rows.load) return shapes;
  const std::shared_ptr<const Loader> loader = rows.load(feed.loader_arguments);
  for (size_t shape = 0; shape < loader->shapes.size(); ++shape)
    shapes.emplace_back(std::bind_front(loaded_example, loader, shape, device));
  return shapes;
}

}  // namespace

std::string kernels_of(const RunOptions& options) { return options.kernels.value_or(fused::kAutoKernels); }

Problem::Problem(Sweep sweep, const Dataset& dataset, const RunOptions& options, const Machine& machine)
    : sweep_(std::move(sweep)),
      machine_(machine),
      shape_(dataset.shape()),
      options_{.device = machine.device,
               .kernels = kernels_of(options),
               .width = options.width.value_or(0),
               .threads = options.threads,
               .memory = machine.for_one_array} {
  if (machine.workers.on_gpus()) options_.plans_for = c10::kCUDA;
  const c10::Device data_device = machine.prefetches ? c10::Device(c10::kCPU) : machine.device;
  for (int64_t fold = 0; fold < dataset.folds(); ++fold) folds_.push_back(dataset.fold(fold, data_device));
  if (sweep_.own_model && sweep_.own_model->code->score && !sweep_.own_model->has_step &&
      sweep_.own_model->scoring != OwnModel::Scoring::kInStep) {
    scoring_request_ = model_request(sweep_, search::typical_trials(sweep_.search, 1).at(0).params, shape_);
  }
}

int64_t Problem::threads() const {
  if (machine_.workers.count() > 0) return machine_.workers.count();
  return device().is_cpu() ? options_.threads : 1;
}

int64_t Problem::most_at_once() const {
  constexpr int64_t kMostStreams = 4;  // One host thread's launches keep no more busy.
  return fused::has_own_driver(device().type()) ? std::min(options_.threads, kMostStreams) : threads();
}

// An unfused array is limited by the host, and its code may keep tensors that all trials write to.
bool Problem::shares_gpu(const std::string& backend, int64_t planned_bytes) const {
  constexpr int64_t kMostNarrowBytes = int64_t{512} << 20;
  return !device().is_cpu() && most_at_once() > 1 && backend != fused::kUnfused &&
         planned_bytes <= std::min(kMostNarrowBytes, machine_.for_one_array / (2 * most_at_once()));
}

void Problem::make_room_for_captures(size_t runs) {
  constexpr size_t kMostCapturedRuns = 8192;
  if (captured_runs_ += runs; captured_runs_ <= kMostCapturedRuns) return;
  fusers_.clear();
  captured_runs_ = runs;
}

std::optional<c10::Device> Problem::prefetch_to() const {
  return machine_.prefetches ? std::optional(device()) : std::nullopt;
}

std::unique_ptr<BatchSource> Problem::batches(const Feed& feed) const {
  if (const LoaderOf& load = fold(feed).train.load)
    return std::make_unique<LoadedBatches>(load(feed.loader_arguments), device());
  return std::make_unique<TrainingBatches>(fold(feed).train,
                                           BatchSettings{.seed = sweep_.search.seed,
                                                         .batch_size = feed.batch_size,
                                                         .steps_per_epoch = sweep_.steps_per_epoch.value_or(0),
                                                         .prefetch_to = prefetch_to()});
}

std::unique_ptr<BatchSource> Problem::scoring_batches(const Feed& feed, const Rows& rows) const {
  if (rows.load) return std::make_unique<LoadedBatches>(rows.load(feed.loader_arguments), device());
  const bool is_at_once = sweep_.own_model && sweep_.own_model->scoring != OwnModel::Scoring::kInBatches;
  return std::make_unique<EvaluationBatches>(rows, std::max(usual_scoring_rows(rows), is_at_once ? rows.size() : 0),
                                             prefetch_to());
}

Feed Problem::feed(const search::Params& params, int64_t run) const {
  Feed feed{.fold = run / sweep_.repeats, .loader_arguments = loader_arguments(sweep_, params)};
  const Rows& rows = fold(feed).train;
  feed.batch_size = rows.load ? rows.load(feed.loader_arguments)->usual_rows()
                              : std::min(trial_settings(sweep_, params).batch_size, rows.size());
  return feed;
}

fused::Recipe Problem::recipe(const search::Params& params, int64_t run) const {
  const Feed its_feed = feed(params, run);
  TaskShape shape = shape_;
  shape.encoding = fold(its_feed).encoding;
  return make_recipe(sweep_, params, run % sweep_.repeats, std::move(shape), batches(its_feed)->steps_per_epoch());
}

std::shared_ptr<fused::Fuser> Problem::fuser(const Feed& feed, const Rows& scored) {
  const Rows& train = fold(feed).train;
  fused::Examples examples{.train_shapes = shapes_of(train, feed, device()),
                           .evaluate_shapes = shapes_of(scored, feed, device())};
  if (!train.load) examples.train_rows = batches(feed)->sizes();
  if (!scored.load) examples.evaluate_rows = scoring_batches(feed, scored)->sizes();
  const std::string scored_loader = scored.load ? scored.load(feed.loader_arguments)->fingerprint : "";
  std::shared_ptr<fused::Fuser>& fuser =
      fusers_[{examples.train_rows, examples.evaluate_rows, feed.loader_arguments, scored_loader}];
  if (fuser) return fuser;
  const Rows& in_memory = train.load ? scored : folds_.front().train;
  examples.make = std::bind_front(&ExampleMaker::make, std::make_shared<ExampleMaker>(in_memory, device()));
  return fuser = std::make_shared<fused::Fuser>(options_, std::move(examples));
}

}  // namespace hfta::tuner
