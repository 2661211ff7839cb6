#pragma once

// Marks code that CUDA kernels share with the CPU. In a .cu file it is for the GPU, and elsewhere it is ordinary C++.
#ifdef __CUDACC__
#define HFTA_DEVICE __device__ __forceinline__
#define HFTA_UNROLL _Pragma("unroll")
#else
#define HFTA_DEVICE inline __attribute__((always_inline))
#define HFTA_UNROLL
#endif
