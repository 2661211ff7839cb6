#include <ATen/ops/empty.h>

#include <cstring>
#include <map>
#include <stdexcept>

#include "fused/cuda/kernels/update.h"
#include "fused/cuda/launch.h"
#include "fused/state/optimizer.h"

namespace hfta::fused {
namespace {

template <typename Item>
at::Tensor room_for(int64_t count, c10::Device device) {
  return at::empty({count * int64_t{sizeof(Item)}}, at::TensorOptions(device).dtype(at::kByte));
}

template <typename Item>
at::Tensor upload(std::span<const Item> items, c10::Device device) {
  const at::Tensor bytes = room_for<Item>(std::ssize(items), c10::kCPU);
  if (!items.empty()) std::memcpy(bytes.data_ptr(), items.data(), items.size_bytes());
  return bytes.to(device);
}

template <typename Item>
Item* items_in(const at::Tensor& bytes) {
  return bytes.defined() ? static_cast<Item*>(bytes.data_ptr()) : nullptr;
}

template <typename T>
class CudaOptimizer : public Optimizer {
 public:
  CudaOptimizer(Store& store, int64_t phase, std::span<const OptimizerSettings> settings, bool scales_loss)
      : Optimizer(settings),
        store_(store),
        phase_(phase),
        settings_(upload(settings, store.device())),
        plan_(room_for<cuda::WeightStep<T>>(store.width() * std::ssize(store.infos()), store.device())) {
    std::vector<cuda::Chunk> chunks;
    for (int64_t weight = 0; weight < std::ssize(store.infos()); ++weight) {
      if (store.infos()[weight].phase != phase) continue;
      for (int64_t start = store.start(weight); start < store.end(weight); start += cuda::Chunk::kMost) {
        chunks.push_back({start, std::min(cuda::Chunk::kMost, store.end(weight) - start), weight});
      }
    }
    chunks_ = upload<cuda::Chunk>(chunks, store.device());
    chunk_count_ = static_cast<int>(chunks.size());
    if (scales_loss || any_clips(settings)) squares_ = room_for<double>(store.width() * chunk_count_, store.device());
    if (scales_loss) loss_scales_ = store.counters().loss_scales[phase].fill_(LossScale().factor);
  }

  void finish_step() override {
    const c10::Device device = store_.device();
    const Counters& counters = store_.counters();
    const auto plane = [&](Store::Plane which) { return store_.plane(which).template data_ptr<T>(); };
    const cuda::Chunks chunks{.list = items_in<cuda::Chunk>(chunks_),
                              .count = chunk_count_,
                              .trials = store_.width(),
                              .weights = std::ssize(store_.infos()),
                              .row_length = store_.plane(Store::kWeights).size(1),
                              .has_gradient = has_gradient()};
    auto* const squares = items_in<double>(squares_);
    auto* const plan = items_in<cuda::WeightStep<T>>(plan_);
    if (squares) cuda::launch(device, cuda::SumSquares<T>{chunks, plane(Store::kGradients), squares});
    cuda::launch(device, cuda::PlanStep<T>{
                             .chunks = chunks,
                             .squares = squares,
                             .settings = items_in<OptimizerSettings>(settings_),
                             .steps_done = items_in<int64_t>(counters.steps),
                             .updates_done = items_in<int64_t>(counters.updates),
                             .loss_scales = items_in<float>(loss_scales_),
                             .steps_at_scale = items_in<int64_t>(counters.steps_at_scale) + phase_ * store_.width(),
                             .plan = plan});
    cuda::launch(device, cuda::TakeStep<T>{chunks, plan, plane(Store::kWeights), plane(Store::kGradients),
                                           plane(Store::kFirst), plane(Store::kSecond)});
  }

 private:
  // Each pattern is copied to the device once, in a step that is not yet a replay.
  const bool* has_gradient() {
    std::vector<uint8_t> pattern;
    for (size_t weight = 0; weight < store_.infos().size(); ++weight) {
      for (int64_t slot = 0; slot < store_.width(); ++slot) {
        pattern.push_back(store_.infos()[weight].phase == phase_ && store_.has_gradient(weight, slot));
      }
    }
    at::Tensor& uploaded = patterns_[pattern];
    if (!uploaded.defined()) uploaded = upload<uint8_t>(pattern, store_.device());
    return items_in<bool>(uploaded);
  }

  Store& store_;
  int64_t phase_;
  int chunk_count_ = 0;
  at::Tensor settings_, plan_, chunks_;
  at::Tensor squares_, loss_scales_;  // Undefined unless they are needed.
  std::map<std::vector<uint8_t>, at::Tensor> patterns_;
};

}  // namespace

std::unique_ptr<Optimizer> make_cuda_optimizer(Store& store, int64_t phase, std::span<const OptimizerSettings> settings,
                                               bool scales_loss) {
  const at::ScalarType type = store.plane(Store::kWeights).scalar_type();
  if (type == at::kFloat) return std::make_unique<CudaOptimizer<float>>(store, phase, settings, scales_loss);
  if (type == at::kDouble) return std::make_unique<CudaOptimizer<double>>(store, phase, settings, scales_loss);
  throw std::invalid_argument(
      c10::str("the model's parameters are ", type, ". Keep them in float32, and set the precision to bf16 or fp16."));
}

}  // namespace hfta::fused
