#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "fused/core/task.h"

namespace hfta::fused {

// Float32 zeros of shape [width, count] on the CPU, with the trial axis innermost and padded to `slots`.
[[nodiscard]] at::Tensor interleaved_zeros(int64_t width, int64_t count, int64_t slots);

// What one slot takes in a store of these weights.
[[nodiscard]] int64_t store_bytes(std::span<const WeightInfo> weights);

// What an array keeps per slot besides its weights. It is on the device, so that a step need not wait for the host and
// a replayed one advances it. The last axis of each is the slot.
struct Counters {
  at::Tensor seeds, steps;  // Int64.
  at::Tensor updates;       // [weights, width]. The steps that moved each weight, for Adam's bias correction.
  at::Tensor loss_scales, steps_at_scale;  // [phases, width]. See LossScale. The scales are 1 but under float16.
};

// The weights of an array, with their gradients and the optimizers' moments. The trained weights of all trials are
// one flat *plane* of shape [width, total], and so is each of the others, so that one kernel can update them all.
class Store {
 public:
  enum Plane { kWeights, kGradients, kFirst, kSecond, kBest };

  // Any vector's length divides this.
  static constexpr int64_t kAlignment = 16;

  // Everything starts at zero. A plane lies trial after trial or, with a `pack_size`, is interleaved to that many
  // slots.
  Store(std::vector<WeightInfo> weights, int64_t phases, int64_t width, int64_t pack_size, c10::Device device);

  [[nodiscard]] const std::vector<WeightInfo>& infos() const { return infos_; }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] bool is_interleaved() const { return is_interleaved_; }
  [[nodiscard]] c10::Device device() const { return device_; }

  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] const at::Tensor& plane(Plane plane) const { return planes_[plane]; }
  // Where a trained weight starts in a plane. It is a multiple of kAlignment, and `end` is the next one.
  [[nodiscard]] int64_t start(size_t weight) const { return starts_[weight]; }
  [[nodiscard]] int64_t end(size_t weight) const { return starts_[weight + 1]; }

  // One weight's part of a plane, as [width, sizes...]. A weight that is not trained has only kWeights and kBest.
  [[nodiscard]] const at::Tensor& view(Plane plane, size_t weight) const { return views_[plane][weight]; }

  // Zeros like a plane, and a trained weight's part of such a tensor.
  [[nodiscard]] at::Tensor spare_plane() const;
  [[nodiscard]] at::Tensor part_of(const at::Tensor& plane, size_t weight) const;

  // All the memory of kWeights or kBest: the plane, and then each weight that is not trained.
  [[nodiscard]] std::vector<at::Tensor> buffers_of(Plane plane) const;
  // Adds kBest, a second set of weights, if there is none yet.
  void make_room_for_best();

  // Whether the last backward pass reached a weight in a slot. If not, torch.optim leaves it alone, and so do we.
  [[nodiscard]] bool has_gradient(size_t weight, int64_t slot) const { return has_gradient_[weight * width_ + slot]; }
  // One that was not reached becomes zero.
  void note_gradient(size_t weight, int64_t slot, bool is_reached);
  // Those of a phase's weights, as Booleans [weights, width] on the device. Each pattern is copied there only once.
  [[nodiscard]] const at::Tensor& gradient_mask(int64_t phase);

 private:
  void add_plane(at::Tensor plane, bool with_untrained);

  std::vector<WeightInfo> infos_;
  int64_t width_;
  bool is_interleaved_;
  c10::Device device_;
  Counters counters_;
  std::vector<int64_t> starts_;
  std::vector<at::Tensor> planes_;
  std::vector<std::vector<at::Tensor>> views_;
  std::vector<bool> has_gradient_;
  std::map<std::vector<uint8_t>, at::Tensor> gradient_masks_;
};

// These move slots of [width, ...] tensors out of an array and into it, in as few calls to a GPU for many as for one.

// Gives result[tensor][place in `slots`], each contiguous and with memory of its own. It takes no memory on a GPU,
// which may be full. Views of one buffer cross together.
[[nodiscard]] std::vector<std::vector<at::Tensor>> copy_to_host(std::span<const at::Tensor> tensors,
                                                                std::span<const int64_t> slots);

// The same on the tensors' own device. The copies of one tensor share their memory.
[[nodiscard]] std::vector<std::vector<at::Tensor>> copy_on_device(std::span<const at::Tensor> tensors,
                                                                  std::span<const int64_t> slots);

// `parts` has a tensor per slot, of the right shape and on any device.
void copy_in(const at::Tensor& all, std::span<const int64_t> slots, std::span<const at::Tensor> parts);

// Copies these slots of each tensor into its twin. It does not wait for a GPU.
void copy_slots(std::span<const at::Tensor> from, std::span<const at::Tensor> to, std::span<const int64_t> slots);

}  // namespace hfta::fused
