#include "fused/cuda/backend.h"

#include <ATen/ops/empty.h>

#include <cstring>
#include <utility>

#include "fused/cuda/kernels/update.h"
#include "fused/cuda/runtime/launch.h"

namespace hfta::fused::cuda {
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
class CudaOptimizer : public FormulaOptimizer {
 public:
  CudaOptimizer(Store& store, OptimizerOptions options)
      : FormulaOptimizer(store, std::move(options)),
        settings_on_device_(upload<OptimizerSettings>(settings_, store.device())),
        groups_on_device_(upload<int64_t>(group_of_, store.device())),
        plan_(room_for<WeightStep<T>>(store.width() * std::ssize(store.infos()), store.device())) {
    std::vector<Chunk> chunks;
    for (int64_t weight = 0; weight < std::ssize(store.infos()); ++weight) {
      if (store.infos()[weight].phase != phase_) continue;
      for (int64_t start = store.start(weight); start < store.end(weight); start += Chunk::kMost) {
        chunks.push_back({start, std::min(Chunk::kMost, store.end(weight) - start), weight});
      }
    }
    chunks_ = upload<Chunk>(chunks, store.device());
    chunk_count_ = static_cast<int>(chunks.size());
    if (scales_loss_ || clips_) squares_ = room_for<double>(store.width() * chunk_count_, store.device());
    if (scales_loss_) loss_scales_ = store.counters().loss_scales[phase_];
  }

  void change(int64_t slot, std::span<const OptimizerSettings> groups) override {
    FormulaOptimizer::change(slot, groups);
    has_changed_ = true;
  }

  void begin_step(std::span<const int64_t> /*steps_done*/) override {
    if (!std::exchange(has_changed_, false)) return;
    settings_on_device_.copy_(upload<OptimizerSettings>(settings_, c10::kCPU).pin_memory(), /*non_blocking=*/true);
  }

  void finish_step() override {
    const c10::Device device = store_.device();
    const Counters& counters = store_.counters();
    const auto plane = [&](Store::Plane which) { return store_.plane(which).template data_ptr<T>(); };
    const Chunks chunks{.list = items_in<Chunk>(chunks_),
                        .count = chunk_count_,
                        .trials = store_.width(),
                        .weights = std::ssize(store_.infos()),
                        .row_length = store_.plane(Store::kWeights).size(1),
                        .has_gradient = items_in<bool>(store_.gradient_mask(phase_))};
    auto* const squares = items_in<double>(squares_);
    auto* const plan = items_in<WeightStep<T>>(plan_);
    if (squares) launch(device, SumSquares<T>{chunks, plane(Store::kGradients), squares});
    launch(device, PlanStep<T>{.chunks = chunks,
                               .squares = squares,
                               .settings = items_in<OptimizerSettings>(settings_on_device_),
                               .group_of = items_in<int64_t>(groups_on_device_),
                               .steps_done = items_in<int64_t>(counters.steps),
                               .updates_done = items_in<int64_t>(counters.updates),
                               .loss_scales = items_in<float>(loss_scales_),
                               .steps_at_scale = items_in<int64_t>(counters.steps_at_scale) + phase_ * store_.width(),
                               .plan = plan});
    launch(device, TakeStep<T>{chunks, plan, plane(Store::kWeights), plane(Store::kGradients), plane(Store::kFirst),
                               plane(Store::kSecond)});
  }

 private:
  bool has_changed_ = false;
  int chunk_count_ = 0;
  at::Tensor settings_on_device_, groups_on_device_, plan_, chunks_;
  at::Tensor squares_, loss_scales_;  // Undefined unless they are needed.
};

}  // namespace

std::unique_ptr<Optimizer> make_optimizer(Store& store, OptimizerOptions options) {
  const bool is_double = store.plane(Store::kWeights).scalar_type() == at::kDouble;
  if (is_double) return std::make_unique<CudaOptimizer<double>>(store, std::move(options));
  return std::make_unique<CudaOptimizer<float>>(store, std::move(options));
}

}  // namespace hfta::fused::cuda
