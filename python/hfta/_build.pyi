# CMake writes this module.
VERSION: str
TORCH_VERSION: str  # That the extension was compiled against.
CUDA_VERSION: str  # Empty without our CUDA kernels.
