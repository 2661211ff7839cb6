#include "fused/state/store.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <stdexcept>

#include "fused/core/host.h"
#include "fused/core/shapes.h"
#include "fused/cpu/kernels/vector.h"

namespace hfta::fused {

std::vector<WeightInfo> describe_weights(const Task& task) {
  std::vector<WeightInfo> infos;
  infos.reserve(task.weights.size());
  for (const auto& [name, tensor] : task.weights) infos.push_back({name, tensor.sizes().vec(), tensor.scalar_type()});

  const WeightInfo* first = nullptr;
  for (int64_t phase = 0; phase < std::ssize(task.phases); ++phase) {
    for (const std::string& name : task.phases[phase].trains) {
      const auto info = std::ranges::find(infos, name, &WeightInfo::name);
      if (info == infos.end()) throw std::invalid_argument("a phase trains \"" + name + "\", which is not a weight");
      if (info->phase >= 0) throw std::invalid_argument("\"" + name + "\" is trained twice. Leave it in one phase.");
      info->phase = phase;
      if (!first) first = &*info;
      if (info->dtype == first->dtype) continue;
      throw std::invalid_argument(c10::str("\"", name, "\" is ", info->dtype, ", but \"", first->name, "\" is ",
                                           first->dtype, ". Give all trained parameters one type."));
    }
  }
  if (!first) throw std::invalid_argument("the model has no parameter to train");
  return infos;
}

at::Tensor lane_zeros(int64_t width, at::IntArrayRef sizes) {
  std::vector<int64_t> stored = sizes.vec();
  stored.push_back(cpu::lanes());
  const at::Tensor memory = at::empty(stored, at::kFloat);
  ask_for_huge_pages(memory.data_ptr(), memory.nbytes());
  return memory.zero_().movedim(-1, 0).narrow(0, 0, width);
}

Store::Store(std::vector<WeightInfo> weights, int64_t phases, int64_t width, Layout layout, c10::Device device)
    : infos_(std::move(weights)),
      width_(width),
      layout_(layout),
      device_(device),
      starts_{0},
      has_gradient_(infos_.size() * width) {
  planes_.reserve(kBest + 1);  // So that references to the others outlast the making of kBest.
  const at::TensorOptions whole = at::TensorOptions(device).dtype(at::kLong);
  counters_ = {.seeds = at::zeros({width}, whole),
               .steps = at::zeros({width}, whole),
               .loss_sums = at::zeros({width}, whole.dtype(at::kDouble)),
               .loss_rows = at::zeros({width}, whole),
               .updates = at::zeros({std::ssize(infos_), width}, whole),
               .loss_scales = at::ones({phases, width}, whole.dtype(at::kFloat)),
               .steps_at_scale = at::zeros({phases, width}, whole),
               .complaint = at::zeros({}, whole)};

  at::TensorOptions trained(device);
  for (const WeightInfo& info : infos_) {
    const int64_t padded = (info.count() + cpu::kMostLanes - 1) / cpu::kMostLanes * cpu::kMostLanes;
    starts_.push_back(starts_.back() + (info.phase < 0 ? 0 : padded));
    if (info.phase >= 0) trained = trained.dtype(info.dtype);
  }

  const int64_t total = starts_.back();
  for (const Plane plane : {kWeights, kGradients, kFirst, kSecond}) {
    add_plane(layout == Layout::kLanes ? lane_zeros(width, total) : at::zeros({width, total}, trained),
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

void Store::make_room_for_best() {
  if (planes_.size() == kBest) add_plane(at::zeros(planes_[0].sizes(), planes_[0].options()), true);
}

void Store::add_plane(at::Tensor plane, bool with_untrained) {
  std::vector<at::Tensor> views(infos_.size());
  for (size_t weight = 0; weight < infos_.size(); ++weight) {
    const WeightInfo& info = infos_[weight];
    if (info.phase >= 0) {
      views[weight] = plane.narrow(1, start(weight), info.count()).view(with_trials(width_, info.sizes));
    } else if (with_untrained) {
      views[weight] = at::zeros(with_trials(width_, info.sizes), plane.options().dtype(info.dtype));
    }
  }
  planes_.push_back(std::move(plane));
  views_.push_back(std::move(views));
}

}  // namespace hfta::fused
