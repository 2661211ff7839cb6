#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fused/fuser.h"
#include "tuner/data/batches.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"
#include "tuner/task/own_task.h"
#include "tuner/task/tasks.h"
#include "tuner/train/machine.h"
#include "tuner/train/options.h"
#include "tuner/train/resident_states.h"

namespace hfta::tuner {

// The batches that a run sees. Only runs with equal feeds can share an array.
struct Feed {
  int64_t fold = 0;
  int64_t batch_size = 0;
  search::Params loader_arguments;

  auto operator<=>(const Feed&) const = default;
};

[[nodiscard]] std::string kernels_of(const RunOptions& options);

// A sweep with its data in place: all that it takes to make any run of any trial.
// The const functions are thread-safe.
class Problem {
 public:
  Problem(Sweep sweep, const Dataset& dataset, const RunOptions& options, const Machine& machine = {});

  [[nodiscard]] const Sweep& sweep() const { return sweep_; }
  [[nodiscard]] const TaskShape& shape() const { return shape_; }
  [[nodiscard]] TaskKind task() const { return shape_.kind; }
  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] c10::Device device() const { return machine_.device; }
  // The same, unless workers train on GPUs.
  [[nodiscard]] c10::Device training_device() const { return options_.plans_for.value_or(device()); }
  [[nodiscard]] const std::string& kernels() const { return options_.kernels; }
  [[nodiscard]] bool adapts_widths() const { return machine_.adapts_widths && options_.width == 0; }
  // How many arrays of the usual width may train at once. One fills a GPU.
  [[nodiscard]] int64_t threads() const;
  // The same for those so narrow that they leave most of a GPU idle, and whether an array is one.
  [[nodiscard]] int64_t most_at_once() const;
  [[nodiscard]] bool shares_gpu(const std::string& backend, int64_t planned_bytes) const;
  [[nodiscard]] ResidentStates& resident_states() const { return *resident_states_; }

  [[nodiscard]] const Fold& fold(const Feed& feed) const { return folds_.at(feed.fold); }
  [[nodiscard]] std::unique_ptr<BatchSource> batches(const Feed& feed) const;
  // Of validation or test rows.
  [[nodiscard]] std::unique_ptr<BatchSource> scoring_batches(const Feed& feed, const Rows& rows) const;
  // Set if the user's code scores all the batches together, through ModelCode::score. It serves every trial.
  [[nodiscard]] const std::optional<ModelRequest>& scoring_request() const { return scoring_request_; }

  [[nodiscard]] Feed feed(const search::Params& params, int64_t run) const;
  [[nodiscard]] fused::Recipe recipe(const search::Params& params, int64_t run) const;

  // For arrays that train on `feed` and are scored on `scored`, its validation or test rows. Feeds whose batches have
  // the same sizes share one, and so its captures. It makes no tensor, so it may be called while arrays train.
  [[nodiscard]] std::shared_ptr<fused::Fuser> fuser(const Feed& feed, const Rows& scored);
  // Call before capturing this many runs. A real-valued dropout rate makes a capture for every trial, so past some
  // number, later calls of `fuser` start afresh.
  void make_room_for_captures(size_t runs);

 private:
  [[nodiscard]] std::optional<c10::Device> prefetch_to() const;

  Sweep sweep_;
  Machine machine_;
  TaskShape shape_;
  fused::FuserOptions options_;
  std::vector<Fold> folds_;
  std::optional<ModelRequest> scoring_request_;
  // By the sizes of training and scoring batches, the loaders' arguments, and the fingerprint of any loader to score
  // on.
  std::map<std::tuple<std::vector<int64_t>, std::vector<int64_t>, search::Params, std::string>,
           std::shared_ptr<fused::Fuser>>
      fusers_;
  size_t captured_runs_ = 0;
  std::unique_ptr<ResidentStates> resident_states_ = std::make_unique<ResidentStates>(machine_.for_resident_states);
};

}  // namespace hfta::tuner
