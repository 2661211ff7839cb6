#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fused/core/task.h"

namespace hfta::fused {

// What is known of a weight without its numbers.
struct WeightInfo {
  std::string name;
  std::vector<int64_t> sizes;
  at::ScalarType dtype = at::kFloat;
  int64_t phase = -1;  // The phase that trains it. Buffers and frozen parameters have none.

  [[nodiscard]] int64_t count() const { return c10::multiply_integers(sizes); }
  bool operator==(const WeightInfo&) const = default;
};

// Throws std::invalid_argument if the phases name weights wrongly, or train weights of different types.
[[nodiscard]] std::vector<WeightInfo> describe_weights(const Task& task);

// How a tensor of shape [trials, ...] lies in memory.
enum class Layout {
  kRows,   // Trial after trial.
  kLanes,  // The trial axis is innermost, and padded to one vector (see cpu/vector.h).
};

// Zeros of shape [width, sizes...] in the lane layout.
[[nodiscard]] at::Tensor lane_zeros(int64_t width, at::IntArrayRef sizes);

// What an array keeps per slot besides its weights. It is on the device, so that a step need not wait for the host and
// a replayed one advances it. The last axis of each but `complaint` is the slot.
struct Counters {
  at::Tensor seeds, steps;  // Int64.
  at::Tensor loss_sums;     // Float64.
  at::Tensor loss_rows;     // Int64. The rows that those are over.
  at::Tensor updates;       // [weights, width]. The steps that moved each weight, for Adam's bias correction.
  at::Tensor loss_scales, steps_at_scale;  // [phases, width]. See LossScale. The scales are 1 but under float16.
  at::Tensor complaint;                    // See guards.h.
};

// The weights of an array, with their gradients and the optimizers' moments. The trained weights of all trials are
// one flat *plane* of shape [width, total], and so is each of the others, so that one kernel can update them all.
class Store {
 public:
  enum Plane { kWeights, kGradients, kFirst, kSecond, kBest };

  // Everything starts at zero.
  Store(std::vector<WeightInfo> weights, int64_t phases, int64_t width, Layout layout, c10::Device device);

  [[nodiscard]] const std::vector<WeightInfo>& infos() const { return infos_; }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] Layout layout() const { return layout_; }
  [[nodiscard]] c10::Device device() const { return device_; }

  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] const at::Tensor& plane(Plane plane) const { return planes_[plane]; }
  // Where a trained weight starts in a plane. It is a multiple of any vector's length, and `end` is the next one.
  [[nodiscard]] int64_t start(size_t weight) const { return starts_[weight]; }
  [[nodiscard]] int64_t end(size_t weight) const { return starts_[weight + 1]; }

  // One weight's part of a plane, as [width, sizes...]. A weight that is not trained has only kWeights and kBest.
  [[nodiscard]] const at::Tensor& view(Plane plane, size_t weight) const { return views_[plane][weight]; }

  // All the memory of kWeights or kBest: the plane, and then each weight that is not trained.
  [[nodiscard]] std::vector<at::Tensor> buffers_of(Plane plane) const;
  // Adds kBest, a second set of weights, if there is none yet.
  void make_room_for_best();

  // Whether the last backward pass reached a weight in a slot. If not, torch.optim leaves it alone, and so do we.
  [[nodiscard]] bool has_gradient(size_t weight, int64_t slot) const { return has_gradient_[weight * width_ + slot]; }
  void set_has_gradient(size_t weight, int64_t slot, bool has) { has_gradient_[weight * width_ + slot] = has; }

 private:
  void add_plane(at::Tensor plane, bool with_untrained);

  std::vector<WeightInfo> infos_;
  int64_t width_;
  Layout layout_;
  c10::Device device_;
  Counters counters_;
  std::vector<int64_t> starts_;
  std::vector<at::Tensor> planes_;
  std::vector<std::vector<at::Tensor>> views_;
  std::vector<bool> has_gradient_;
};

}  // namespace hfta::fused
