#include "fused/core/tf32.h"

namespace hfta::fused {
namespace {

using Setting = at::Float32Precision;
using Op = at::Float32Op;

constexpr std::array kLeaves = {Op::MATMUL, Op::CONV, Op::RNN};

Setting get_switch(Op op, at::Float32Backend backend = at::Float32Backend::CUDA) {
  return at::globalContext().float32Precision(backend, op);
}

void set_switch(Op op, Setting setting, at::Float32Backend backend = at::Float32Backend::CUDA) {
  at::globalContext().setFloat32Precision(backend, op, setting);
}

// The getter gives what a leaf inherits, so this clears its parents meanwhile.
Setting own_setting_of(Op leaf) {
  const Setting root = get_switch(Op::ALL, at::Float32Backend::GENERIC);
  set_switch(Op::ALL, Setting::NONE, at::Float32Backend::GENERIC);
  const Setting parent = get_switch(Op::ALL);
  set_switch(Op::ALL, Setting::NONE);
  const Setting own = get_switch(leaf);
  set_switch(Op::ALL, parent);
  set_switch(Op::ALL, root, at::Float32Backend::GENERIC);
  return own;
}

// It changes cuDNN's leaves.
bool older_cudnn_switch() {
  const bool likely = get_switch(Op::CONV) == Setting::TF32;
  set_switch(Op::RNN, likely ? Setting::TF32 : Setting::IEEE);
  try {
    return at::globalContext().allowTF32CuDNN();
  } catch (const c10::Error&) {
    return !likely;
  }
}

}  // namespace

Tf32Switches::Tf32Switches(bool allowed) {
  for (size_t i = 0; i < kLeaves.size(); ++i) {
    // Later versions start cuDNN's leaves at "TF32, unless a parent says otherwise", which no setter takes. Such a leaf
    // gets back whichever half of that is in force.
    const Setting own = own_setting_of(kLeaves[i]);
    leaves_before_[i] = own == get_switch(kLeaves[i]) ? own : Setting::NONE;
  }
  cudnn_before_ = older_cudnn_switch();
  at::globalContext().setAllowTF32CuDNN(allowed);  // `torch.backends.cudnn.flags` reads it, in a model's own code.
  for (const Op leaf : kLeaves) set_switch(leaf, allowed ? Setting::TF32 : Setting::IEEE);
}

Tf32Switches::~Tf32Switches() {
  at::globalContext().setAllowTF32CuDNN(cudnn_before_);
  for (size_t i = 0; i < kLeaves.size(); ++i) set_switch(kLeaves[i], leaves_before_[i]);
}

}  // namespace hfta::fused
