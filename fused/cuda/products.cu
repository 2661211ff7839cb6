// The products of linear layers, embeddings and convolutions.
#include "fused/cuda/kernels/product.h"
#include "fused/cuda/runtime/launch_on_gpu.h"

namespace hfta::fused::cuda {

HFTA_COMPILE_KERNEL(ForEach<JoinParts>);
HFTA_COMPILE_KERNEL(ForEach<LookUp>);

HFTA_COMPILE_KERNEL(Product<Along, Along, SmallTile>);
HFTA_COMPILE_KERNEL(Product<Along, Along, LargeTile>);
HFTA_COMPILE_KERNEL(Product<Along, Across, SmallTile>);
HFTA_COMPILE_KERNEL(Product<Along, Across, LargeTile>);
HFTA_COMPILE_KERNEL(Product<Across, Across, SmallTile>);
HFTA_COMPILE_KERNEL(Product<Across, Across, LargeTile>);
HFTA_COMPILE_KERNEL(Product<OneHot, Across, SmallTile>);

HFTA_COMPILE_KERNEL(Product<Along, PatchesByPosition, RowTile>);
HFTA_COMPILE_KERNEL(Product<Along, PatchesByPosition, FlatterTile>);
HFTA_COMPILE_KERNEL(Product<Along, PatchesByPosition, FlatTile>);
HFTA_COMPILE_KERNEL(Product<AlongTwoAxes, GradientPatches, RowTile>);
HFTA_COMPILE_KERNEL(Product<AlongTwoAxes, GradientPatches, FlatterTile>);
HFTA_COMPILE_KERNEL(Product<AlongTwoAxes, GradientPatches, FlatTile>);
HFTA_COMPILE_KERNEL(Product<AlongTwoAxes, PatchesByTap, DotTile>);
HFTA_COMPILE_KERNEL(Product<AlongTwoAxes, PatchesByTap, SmallTile>);

}  // namespace hfta::fused::cuda
