#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused/core/task.h"

namespace hfta::fused {

// All that a trial needs to go on exactly where it was, in any slot of any array. The tensors are contiguous copies,
// of type float32, float64 or int64 for all but a module's own buffers.
struct TrialState {
  std::vector<NamedTensor> weights;  // Under the module's own names, and then whatever Task::save_state gives.
  std::vector<NamedTensor>
      training;  // Optimizer state, the step count, any loss scale, and the running sum of the loss.
};

// Where copies of a slot's tensors go. On the device they may share memory, and counters are on the host all the same.
enum class CopyTo { kHost, kDevice };

// What an evaluation gives for one batch, on the array's device.
struct Evaluated {
  at::Tensor means;                // [outputs, width], of the outputs that are one number.
  std::vector<at::Tensor> others;  // Each is [width, ...].
};

struct ArrayParts;

// Trials that train together, each in a slot. No slot's numbers depend on another's, NaNs included.
// `Fuser::make_array` makes one. Use an array from one thread at a time; different arrays share nothing.
class Array {
 public:
  explicit Array(ArrayParts parts);
  Array(Array&&) noexcept;
  Array& operator=(Array&&) noexcept;
  ~Array();

  [[nodiscard]] int64_t width() const;
  // The name of the back end that runs it, which for an unfused array is only its optimizer's.
  [[nodiscard]] const std::string& backend() const;

  // How many threads, the caller's included, may share its larger kernels on a CPU. It starts at 1, may change between
  // any two steps, and changes no result.
  void set_threads(int64_t threads);

  // Takes one step of every phase in every trial. The batch is on the array's device and has a shape that `Examples`
  // lists, unless the task `saves_all_state`. If a model throws, the array is of no further use. On a GPU, the next
  // call that gives a result may throw in its place.
  void train_step(const Batch& batch);

  // For trials with an own optimizer. The first moves a slot's schedule. After the second, a slot's numbers are of no
  // use, and none of its code runs.
  void end_epoch(int64_t slot, const std::map<std::string, double>& metrics);
  void retire(int64_t slot);

  // How many passes of single slots have gone through their own code, since no graph had their shape or their branch.
  [[nodiscard]] int64_t detours() const;

  // Why a GPU runs this array's steps call by call, and does not replay them as a CUDA graph. Empty if it replays
  // them, has yet to try, or is a CPU.
  [[nodiscard]] std::string why_eager() const;

  // Why its trials train through their own modules, though a fused backend was asked for. Otherwise empty.
  [[nodiscard]] const std::string& why_unfused() const;

  // Each slot's mean loss (of the first phase) per row, over the steps since the last call. A step whose loss is NaN,
  // as that of a batch with no labels is, does not count unless the slot's weights are no longer finite.
  [[nodiscard]] std::vector<double> take_train_loss();

  // result[slot][i] is output i of the task's `evaluate`, as a mean per row over all the batches.
  // The first form asks for each batch once, in order. `read` gets each one's results. Their `others` are valid only
  // during that call.
  using OutputReader = std::function<void(const Batch&, const Evaluated&)>;
  [[nodiscard]] std::vector<std::vector<double>> evaluate(int64_t count, const std::function<Batch(int64_t)>& batch_at,
                                                          const OutputReader& read = {});
  [[nodiscard]] std::vector<std::vector<double>> evaluate(std::span<const Batch> batches) {
    return evaluate(std::ssize(batches), [&](int64_t index) { return batches[index]; });
  }

  // Copies of some slots' weights alone, or of their whole state. On a GPU, ask for many slots at once.
  [[nodiscard]] std::vector<std::vector<NamedTensor>> weights(std::span<const int64_t> slots,
                                                              CopyTo where = CopyTo::kHost) const;
  [[nodiscard]] std::vector<TrialState> states(std::span<const int64_t> slots, CopyTo where = CopyTo::kHost) const;
  [[nodiscard]] std::vector<NamedTensor> weights(int64_t slot) const { return weights(std::span(&slot, 1))[0]; }
  [[nodiscard]] TrialState state(int64_t slot) const { return states({&slot, 1})[0]; }

  // The reverse. Throws std::invalid_argument if a tensor is missing or has another shape.
  void set_weights(int64_t slot, std::span<const NamedTensor> weights);
  void set_states(std::span<const int64_t> slots, std::span<const TrialState> states);
  void set_state(int64_t slot, const TrialState& state) { set_states({&slot, 1}, {&state, 1}); }

  // For weights that were set alone: a slot's draws depend on how many steps it has taken.
  void set_steps(int64_t slot, int64_t steps);

  // Each slot can keep a second set of weights on the device, such as those of its best epoch. The first copies the
  // present ones there, and does not wait for a GPU. The others are for slots that have such a set, or give them one.
  void keep_as_best(std::span<const int64_t> slots);
  [[nodiscard]] std::vector<std::vector<NamedTensor>> best_weights(std::span<const int64_t> slots,
                                                                   CopyTo where = CopyTo::kHost) const;
  void set_best_weights(std::span<const int64_t> slots, std::span<const std::vector<NamedTensor>> weights);

  // The gradients of a slot's first phase on a batch, under the names of the weights that have one. Changes nothing.
  [[nodiscard]] std::vector<NamedTensor> gradients(int64_t slot, const Batch& batch);

 private:
  std::unique_ptr<ArrayParts> parts_;
};

}  // namespace hfta::fused
