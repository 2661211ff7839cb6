#include "fused/state/store.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "fused/core/divide_up.h"
#include "fused/core/host.h"
#include "fused/core/tensors.h"

namespace hfta::fused {

at::Tensor interleaved_zeros(int64_t width, int64_t count, int64_t slots) {
  const at::Tensor memory = at::empty({count, slots}, at::kFloat);
  ask_for_huge_pages(memory.data_ptr(), memory.nbytes());
  return memory.zero_().movedim(-1, 0).narrow(0, 0, width);
}

int64_t store_bytes(std::span<const WeightInfo> weights) {
  int64_t bytes = 0;  // A trained weight has a gradient and two moments.
  for (const WeightInfo& weight : weights) bytes += weight.bytes() * (weight.phase < 0 ? 1 : 4);
  return bytes;
}

Store::Store(std::vector<WeightInfo> weights, int64_t phases, int64_t width, int64_t pack_size, c10::Device device)
    : infos_(std::move(weights)),
      width_(width),
      is_interleaved_(pack_size > 1),
      device_(device),
      starts_{0},
      has_gradient_(infos_.size() * width) {
  planes_.reserve(kBest + 1);  // So that references to the others outlast the making of kBest.
  const at::TensorOptions whole = at::TensorOptions(device).dtype(at::kLong);
  counters_ = {.seeds = at::zeros({width}, whole),
               .steps = at::zeros({width}, whole),
               .updates = at::zeros({std::ssize(infos_), width}, whole),
               .loss_scales = at::ones({phases, width}, whole.dtype(at::kFloat)),
               .steps_at_scale = at::zeros({phases, width}, whole)};

  at::TensorOptions trained(device);
  for (const WeightInfo& info : infos_) {
    const int64_t padded = divide_up(info.count(), kAlignment) * kAlignment;
    starts_.push_back(starts_.back() + (info.phase < 0 ? 0 : padded));
    if (info.phase >= 0) trained = trained.dtype(info.dtype);
  }

  const int64_t total = starts_.back();
  for (const Plane plane : {kWeights, kGradients, kFirst, kSecond}) {
    add_plane(is_interleaved_ ? interleaved_zeros(width, total, pack_size) : at::zeros({width, total}, trained),
              plane == kWeights);
  }
}

std::vector<at::Tensor> Store::buffers_of(Plane plane) const {
  std::vector<at::Tensor> buffers = {planes_[plane]};
  for (size_t weight = 0; weight < infos_.size(); ++weight) {
    if (infos_[weight].phase < 0) buffers.push_back(view(plane, weight));
  }
  return buffers;
}

at::Tensor Store::spare_plane() const { return at::zeros_like(planes_[0]); }

at::Tensor Store::part_of(const at::Tensor& plane, size_t weight) const {
  return plane.narrow(1, start(weight), infos_[weight].count()).view(with_trials(width_, infos_[weight].sizes));
}

void Store::make_room_for_best() {
  if (planes_.size() == kBest) add_plane(at::zeros(planes_[0].sizes(), planes_[0].options()), true);
}

void Store::note_gradient(size_t weight, int64_t slot, bool is_reached) {
  if (!is_reached && has_gradient(weight, slot)) view(kGradients, weight)[slot].zero_();
  has_gradient_[weight * width_ + slot] = is_reached;
}

const at::Tensor& Store::gradient_mask(int64_t phase) {
  std::vector<uint8_t> pattern(has_gradient_.size());
  for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = has_gradient_[i] && infos_[i / width_].phase == phase;
  at::Tensor& mask = gradient_masks_[pattern];
  if (!mask.defined()) mask = at::tensor(pattern).view({-1, width_}).to(device_, at::kBool);
  return mask;
}

void Store::add_plane(at::Tensor plane, bool with_untrained) {
  std::vector<at::Tensor> views(infos_.size());
  for (size_t weight = 0; weight < infos_.size(); ++weight) {
    const WeightInfo& info = infos_[weight];
    if (info.phase >= 0) {
      views[weight] = part_of(plane, weight);
    } else if (with_untrained) {
      views[weight] = at::zeros(with_trials(width_, info.sizes), plane.options().dtype(info.dtype));
    }
  }
  planes_.push_back(std::move(plane));
  views_.push_back(std::move(views));
}

}  // namespace hfta::fused
