#include "fused/cpu/backends.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "fused/core/tensors.h"
#include "fused/cpu/costs.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cpu/lanes/lane_run.h"
#include "fused/cpu/lanes/vector_optimizer.h"

namespace hfta::fused::cpu {
namespace {

class VectorContext : public Context {
 public:
  explicit VectorContext(Simd simd) : simd_(simd.with(&team_)) {}

  void set_threads(int64_t threads) override { team_.resize(threads); }

  Kernel compile(const FusedGraph& graph, Nodes nodes, const Binding& binding) override {
    return [run = std::make_shared<LaneRun>(graph, nodes, simd_, binding.store, -1)](Frame& frame) { run->run(frame); };
  }

  Step compile_step(const FusedGraph& graph, Nodes nodes, const Store& store, int64_t phase) override {
    return [run = std::make_shared<LaneRun>(graph, nodes, simd_, &store, phase), updates_early = simd_.lanes() > 1](
               Frame& frame, Optimizer* optimizer) {
      run->train(frame, updates_early ? dynamic_cast<VectorOptimizer*>(optimizer) : nullptr);
    };
  }

  std::unique_ptr<Optimizer> make_optimizer(Store& store, OptimizerOptions options) override {
    if (store.plane(Store::kWeights).scalar_type() != at::kFloat || options.scales_loss) {
      return Context::make_optimizer(store, std::move(options));
    }
    return std::make_unique<VectorOptimizer>(store, std::move(options),
                                             store.is_interleaved() ? simd_ : Simd().with(&team_));
  }

 private:
  Team team_;
  Simd simd_;
};

at::Tensor factors_on_vectors(uint64_t key, double rate, at::IntArrayRef sizes, const at::TensorOptions& options) {
  if (options.dtype() != at::kFloat || !options.device().is_cpu()) return dropout_factors(key, rate, sizes, options);
  at::Tensor factors = at::empty(sizes, options);
  drop_one_trial(Simd(), key, rate, nullptr, factors.data_ptr<float>(), factors.numel());
  return factors;
}

class RowsBackend : public Backend {
 public:
  using Backend::Backend;

  [[nodiscard]] DropoutFactors dropout_factors() const override { return factors_on_vectors; }

  [[nodiscard]] DropoutDraw dropout_draw(const std::vector<double>& rates, int64_t site) const override {
    return [=, in_aten = dropout_draw_in_aten(rates, site)](const PassKeys& keys, at::IntArrayRef sizes,
                                                            const at::TensorOptions& options) {
      if (options.dtype() != at::kFloat) return in_aten(keys, sizes, options);
      at::Tensor factors = at::empty(with_trials(std::ssize(rates), sizes), options);
      const int64_t count = c10::multiply_integers(sizes);
      for (int64_t slot = 0; slot < std::ssize(rates); ++slot) {
        drop_one_trial(Simd(), site_key(keys.on_host[slot], site), rates[slot], nullptr,
                       factors.data_ptr<float>() + slot * count, count);
      }
      return factors;
    };
  }

  [[nodiscard]] std::unique_ptr<Context> make_context(c10::Device /*device*/, int64_t width) const override {
    return std::make_unique<VectorContext>(simd_for(width));
  }

 protected:
  [[nodiscard]] virtual Simd simd_for(int64_t /*trials*/) const { return Simd(); }
};

class LanesBackend : public RowsBackend {
 public:
  using RowsBackend::RowsBackend;

  [[nodiscard]] bool can_run(const Structure& structure) const override {
    const auto takes_gradients = [](const Structure::Pass& pass) { return pass.graph.takes_gradients(); };
    return !half_type_of(structure.precision) && std::ranges::none_of(structure.passes, takes_gradients) &&
           std::ranges::all_of(structure.weights,
                               [](const WeightInfo& one) { return one.phase < 0 || one.dtype == at::kFloat; });
  }
  [[nodiscard]] bool has_kernel(const FusedGraph& graph, const Node& node) const override {
    return has_lane_kernel(graph, node);
  }
  [[nodiscard]] int64_t pack_size(int64_t trials) const override { return simd_for(trials).lanes(); }
  [[nodiscard]] double estimate_time(const FusedGraph& graph, int64_t trials, bool copies_weights) const override {
    return time_on_kernels(graph, simd_for(trials), trials, copies_weights);
  }
  [[nodiscard]] int64_t estimate_bytes(const Structure& structure, int64_t width,
                                       c10::Device /*device*/) const override {
    return bytes_on_kernels(structure, simd_for(width));
  }
  [[nodiscard]] int64_t bytes_kept_by(const Structure::Pass& pass, int64_t width) const override {
    return bytes_on_kernels(pass, simd_for(width));
  }

 protected:
  [[nodiscard]] Simd simd_for(int64_t trials) const override { return Simd(trials); }
};

class SingleBackend : public LanesBackend {
 public:
  using LanesBackend::LanesBackend;

 protected:
  [[nodiscard]] Simd simd_for(int64_t /*trials*/) const override { return Simd::single(); }
};

}  // namespace

const Backend& rows_backend() {
  static const RowsBackend backend("rows");
  return backend;
}

const Backend& single_backend() {
  static const SingleBackend backend("single");
  return backend;
}

const Backend& lanes_backend() {
  static const LanesBackend backend("lanes");
  return backend;
}

}  // namespace hfta::fused::cpu
