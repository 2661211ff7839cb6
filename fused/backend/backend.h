#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused/capture/capture.h"
#include "fused/core/random.h"
#include "fused/graph/fused_graph.h"
#include "fused/state/optimizer.h"

namespace hfta::fused {

// On an accelerator, a step cannot stop to ask whether an operator's arguments are in their domains
// (capture/domains.h). So a check replaces those that are not, and notes the error in the device's memory, which is
// read before any result.
class DomainChecks {
 public:
  // The node's kernel, after a check if it needs one. This object must outlive it.
  [[nodiscard]] Kernel around(Kernel kernel, const FusedGraph& graph, const Node& node, c10::Device device);

  // Throws std::runtime_error if a check has noted an error, as the operator would have on a CPU. Waits for the device.
  void check() const;

 private:
  at::Tensor noted_;  // An index into `errors_`, or -1.
  std::vector<std::string> errors_;
};

// On a CPU a compiled pass may own its memory. An array keeps the latest few, and any more that fit in so many bytes.
inline constexpr size_t kLeastKeptPasses = 4;
inline constexpr int64_t kBytesOfKeptPasses = int64_t{256} << 20;

// Consecutive nodes of a graph, all of which a back end has kernels for.
using Nodes = std::span<const Node* const>;

// What kernels may know of a graph's weights. It is empty if those are not in a store.
struct Binding {
  const Store* store = nullptr;  // Null unless the graph has that store's weights, in order, and all its slots.
  // Where the gradient of a weight belongs, for each that only one node uses. A kernel may write it there.
  std::map<ValueId, at::Tensor> gradients;
  at::Tensor loss_scales;  // The gradient that the backward pass starts from, if that is at the graph's first output.
};

// All that a back end keeps for one array. It must outlive what it makes. This base is ATen's.
class Context {
 public:
  virtual ~Context() = default;

  // Gives autograd the nodes' backward pass. The graph must outlive the kernel.
  [[nodiscard]] virtual Kernel compile(const FusedGraph& graph, Nodes nodes, const Binding& binding);

  // A forward and a backward pass without autograd, for nodes that are all of a phase's step that has a gradient. It
  // leaves the gradients in the store, or gives them to the optimizer if there is one. Empty if it cannot make one.
  using Step = std::function<void(Frame&, Optimizer*)>;
  [[nodiscard]] virtual Step compile_step(const FusedGraph& /*graph*/, Nodes /*nodes*/, const Store& /*store*/,
                                          int64_t /*phase*/) {
    return {};
  }

  // How many of the host's threads its kernels may use from now on.
  virtual void set_threads(int64_t /*threads*/) {}

  // Ends a pass: what its kernels have started on other streams now comes before any further work.
  virtual void join() noexcept {}

  [[nodiscard]] virtual std::unique_ptr<Optimizer> make_optimizer(Store& store, OptimizerOptions options);

  DomainChecks domains;
};

// A way to run arrays. This base is the ATen back end, which does a whole step on any device in LibTorch's own calls,
// and with no float64 that the model does not have. Another overrides what it has kernels for, and the registry lists
// it. A back end keeps no state, and goes by shapes and never by timing, so that a sweep repeats exactly.
class Backend {
 public:
  explicit Backend(std::string name) : name_(std::move(name)) {}
  virtual ~Backend() = default;

  // It is stored with a sweep's arrays.
  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] virtual bool can_run(const Structure& /*structure*/) const { return true; }
  // For a node whose results differ between trials.
  [[nodiscard]] virtual bool has_kernel(const FusedGraph& /*graph*/, const Node& /*node*/) const { return false; }

  // Some back ends run *packs*: arrays with a fixed number of interleaved slots, which cost the same however many are
  // in use. This is that number for so many trials, or the largest if none holds them. Any other back end gives 0.
  [[nodiscard]] virtual int64_t pack_size(int64_t /*trials*/) const { return 0; }
  [[nodiscard]] int64_t largest_pack() const { return pack_size(std::numeric_limits<int64_t>::max()); }

  // The time of one step of this many trials on a core, in about half a clock cycle each, or infinity if it should not
  // be chosen. If it `copies_weights`, they are in no store. This is the cost of ATen's rules.
  [[nodiscard]] virtual double estimate_time(const FusedGraph& graph, int64_t trials, bool copies_weights) const;
  // Whether trials of different sizes should share an array, padded to the largest: see graph/padding.h. On a CPU the
  // arithmetic on the padding costs more than the calls that it saves.
  [[nodiscard]] virtual bool pads(c10::Device device) const { return !device.is_cpu(); }

  // The tensors of an array at their peak, without copies of its state.
  [[nodiscard]] virtual int64_t estimate_bytes(const Structure& structure, int64_t width, c10::Device device) const;

  // The part of that which a compiled pass keeps between its runs. One that keeps any must not be replayed.
  [[nodiscard]] virtual int64_t bytes_kept_by(const Structure::Pass& /*pass*/, int64_t /*width*/) const { return 0; }

  // See random.h.
  [[nodiscard]] virtual DropoutFactors dropout_factors() const { return fused::dropout_factors; }
  [[nodiscard]] virtual DropoutDraw dropout_draw(const std::vector<double>& rates, int64_t site) const {
    return dropout_draw_in_aten(rates, site);
  }

  [[nodiscard]] virtual std::unique_ptr<Context> make_context(c10::Device /*device*/, int64_t /*width*/) const {
    return std::make_unique<Context>();
  }

 private:
  std::string name_;
};

// In ATen calls, for a store on any device whose planes lie trial after trial. It never waits for the device, and
// copies to it only when a schedule has changed a rate.
[[nodiscard]] std::unique_ptr<Optimizer> make_aten_optimizer(Store& store, OptimizerOptions options);

}  // namespace hfta::fused
