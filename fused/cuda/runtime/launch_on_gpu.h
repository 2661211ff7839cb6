#pragma once

namespace hfta::fused::cuda {

// Gives a cudaError_t. Each kernel needs a line in one of this folder's .cu files, or the build for CUDA will not link.
template <typename Kernel>
int launch_on_gpu(const Kernel& kernel, unsigned blocks, void* stream);

#ifdef __CUDACC__

template <typename Kernel>
__global__ void __launch_bounds__(Kernel::kThreads) run_kernel(const Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  kernel.run({static_cast<int>(blockIdx.x)}, shared);
}

template <typename Kernel>
int launch_on_gpu(const Kernel& kernel, unsigned blocks, void* stream) {
  run_kernel<<<blocks, Kernel::kThreads, 0, static_cast<cudaStream_t>(stream)>>>(kernel);
  return cudaGetLastError();
}

#define HFTA_COMPILE_KERNEL(...) template int launch_on_gpu(const __VA_ARGS__&, unsigned, void*)

#endif

}  // namespace hfta::fused::cuda
