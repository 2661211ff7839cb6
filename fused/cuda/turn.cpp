#include "fused/cuda/turn.h"

#include <ATen/Context.h>
#include <c10/core/AutogradState.h>
#include <c10/core/DeviceGuard.h>

#include <mutex>
#include <vector>

namespace hfta::fused::cuda {
namespace {

std::recursive_mutex gpu_turn;

}  // namespace

// Sets PyTorch's `fp32_precision` for CUDA while it exists. The older switches, `allow_tf32`, cannot be read once a
// program has set the newer ones. A switch that is not set follows its parent, and still does afterwards.
class Tf32Switches {
 public:
  explicit Tf32Switches(bool allowed) {
    const auto wanted = allowed ? at::Float32Precision::TF32 : at::Float32Precision::IEEE;
    at::Context& context = at::globalContext();
    const at::Float32Precision root = context.float32Precision(at::Float32Backend::GENERIC, at::Float32Op::ALL);
    context.setFloat32Precision(at::Float32Backend::GENERIC, at::Float32Op::ALL, at::Float32Precision::NONE);
    for (const auto op : {at::Float32Op::ALL, at::Float32Op::MATMUL, at::Float32Op::CONV, at::Float32Op::RNN}) {
      const at::Float32Precision own = context.float32Precision(at::Float32Backend::CUDA, op);
      if (own == wanted) continue;
      before_.emplace_back(op, own);
      context.setFloat32Precision(at::Float32Backend::CUDA, op, wanted);
    }
    context.setFloat32Precision(at::Float32Backend::GENERIC, at::Float32Op::ALL, root);
  }
  Tf32Switches(const Tf32Switches&) = delete;
  Tf32Switches& operator=(const Tf32Switches&) = delete;
  ~Tf32Switches() {
    for (const auto& [op, own] : before_) at::globalContext().setFloat32Precision(at::Float32Backend::CUDA, op, own);
  }

 private:
  std::vector<std::pair<at::Float32Op, at::Float32Precision>> before_;
};

struct Turn::Held {
  Held(c10::Device device, Precision precision) : current(device), switches(precision == Precision::kTf32) {}

  std::scoped_lock<std::recursive_mutex> lock{gpu_turn};
  c10::DeviceGuard current;
  Tf32Switches switches;
  bool backward_threads = c10::AutogradState::get_tls_state().get_multithreading_enabled();
};

Turn::Turn(c10::Device device, Precision precision) {
  if (device.is_cpu()) return;
  held_ = std::make_unique<Held>(device, precision);
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

Turn::~Turn() {
  if (held_) c10::AutogradState::get_tls_state().set_multithreading_enabled(held_->backward_threads);
}

}  // namespace hfta::fused::cuda
