# CMake writes this module.
VERSION: str
TORCH_VERSION: str  # That the extension was compiled against.
