// The kernels that every step may use, and those of single layers.
#include "fused/cuda/kernels/attention.h"
#include "fused/cuda/kernels/dropout.h"
#include "fused/cuda/kernels/layer_norm.h"
#include "fused/cuda/kernels/loss.h"
#include "fused/cuda/kernels/update.h"
#include "fused/cuda/runtime/launch_on_gpu.h"

namespace hfta::fused::cuda {

HFTA_COMPILE_KERNEL(DrawDropout<float>);
HFTA_COMPILE_KERNEL(DrawDropout<double>);
HFTA_COMPILE_KERNEL(SumSquares<float>);
HFTA_COMPILE_KERNEL(SumSquares<double>);
HFTA_COMPILE_KERNEL(PlanStep<float>);
HFTA_COMPILE_KERNEL(PlanStep<double>);
HFTA_COMPILE_KERNEL(TakeStep<float>);
HFTA_COMPILE_KERNEL(TakeStep<double>);

HFTA_COMPILE_KERNEL(Attention);
HFTA_COMPILE_KERNEL(CrossEntropy);
HFTA_COMPILE_KERNEL(LayerNorm);
HFTA_COMPILE_KERNEL(LayerNormInputGradient);
HFTA_COMPILE_KERNEL(LayerNormWeightGradients);

}  // namespace hfta::fused::cuda
