#include "fused/cuda/backend.h"

#include <ATen/ops/empty.h>

#include <deque>

#include "fused/backend/schedule.h"
#include "fused/core/tensors.h"
#include "fused/cuda/kernels/dropout.h"
#include "fused/cuda/ops/op.h"
#include "fused/cuda/runtime/launch.h"

namespace hfta::fused::cuda {
namespace {

class CudaContext : public Context {
 public:
  CudaContext(const Backend& backend, c10::Device device) : backend_(backend), side_streams_(device) {}

  Kernel compile(const FusedGraph& graph, Nodes nodes, const Binding& binding) override {
    const Pass& pass = passes_.emplace_back(Pass{backend_, side_streams_, binding});
    std::vector<std::pair<const Node*, Kernel>> kernels;
    for (const Node* node : nodes) kernels.emplace_back(node, kernel_for(graph, *node, &pass));
    return [&graph, kernels = std::move(kernels)](Frame& frame) {
      for (const auto& [node, kernel] : kernels) run_node(graph, *node, kernel, frame);
    };
  }

  void join() noexcept override { side_streams_.join(); }

  std::unique_ptr<Optimizer> make_optimizer(Store& store, OptimizerOptions options) override {
    return cuda::make_optimizer(store, std::move(options));
  }

 private:
  const Backend& backend_;
  SideStreams side_streams_;
  std::deque<Pass> passes_;
};

// `fill` gives the kernel its keys and rates.
template <typename Fill>
at::Tensor draw_factors(int64_t trials, at::IntArrayRef sizes, const at::TensorOptions& options, const Fill& fill) {
  at::Tensor factors = at::empty(with_trials(trials, sizes), options);
  const auto draw = [&]<typename T>(T* numbers) {
    DrawDropout<T> kernel{numbers, trials, c10::multiply_integers(sizes)};
    fill(kernel);
    launch(factors.device(), kernel);
  };
  options.dtype() == at::kDouble ? draw(factors.data_ptr<double>()) : draw(factors.data_ptr<float>());
  return factors;
}

at::Tensor factors_of_one_trial(uint64_t key, double rate, at::IntArrayRef sizes, const at::TensorOptions& options) {
  return draw_factors(1, sizes, options, [&](auto& kernel) {
    kernel.given_key = key;
    kernel.given_rate = rate;
  })[0];
}

class CudaBackend : public Backend {
 public:
  using Backend::Backend;

  [[nodiscard]] bool has_kernel(const FusedGraph& graph, const Node& node) const override {
    SideStreams none(c10::kCPU);
    const Pass pass{*this, none};
    return kernel_for(graph, node, &pass) != nullptr;
  }

  [[nodiscard]] bool pads(c10::Device /*device*/) const override { return true; }

  [[nodiscard]] DropoutFactors dropout_factors() const override { return factors_of_one_trial; }

  [[nodiscard]] DropoutDraw dropout_draw(const std::vector<double>& rates, int64_t site) const override {
    return [site, rates = TrialNumbers(rates)](const PassKeys& keys, at::IntArrayRef sizes,
                                               const at::TensorOptions& options) {
      return draw_factors(keys.seeds.numel(), sizes, options, [&](auto& kernel) {
        kernel.seeds = static_cast<const uint64_t*>(keys.seeds.const_data_ptr());
        kernel.steps = keys.steps.const_data_ptr<int64_t>();
        kernel.rates = rates.as(options.dtype(at::kDouble)).const_data_ptr<double>();
        kernel.stream = keys.stream;
        kernel.site = site;
      });
    };
  }

  [[nodiscard]] std::unique_ptr<Context> make_context(c10::Device device, int64_t /*width*/) const override {
    return std::make_unique<CudaContext>(*this, device);
  }
};

}  // namespace

const Backend& backend() {
  static const CudaBackend backend("cuda");
  return backend;
}

}  // namespace hfta::fused::cuda
