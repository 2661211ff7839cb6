# Finds LibTorch, and defines the target libtorch::cpu and the variables TORCH_ROOT and TORCH_VERSION.
#
# It names the headers and libraries itself, as PyTorch's extension builder does. find_package(Torch) stops with an error
# if LibTorch has CUDA and the machine has no CUDA toolkit, and that is the PyTorch which pip installs by default.

# From Torch_DIR, CMAKE_PREFIX_PATH or, failing those, the PyTorch that Python would import.
set(python python3)
if(Python3_EXECUTABLE)
  set(python ${Python3_EXECUTABLE})
endif()
find_path(Torch_DIR TorchConfig.cmake PATH_SUFFIXES share/cmake/Torch Torch NO_SYSTEM_ENVIRONMENT_PATH)
if(NOT Torch_DIR)
  execute_process(COMMAND ${python} -c "from importlib.util import find_spec; print(find_spec('torch').origin)"
                  OUTPUT_VARIABLE python_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(GET python_torch PARENT_PATH python_torch)
  find_path(Torch_DIR TorchConfig.cmake HINTS ${python_torch} PATH_SUFFIXES share/cmake/Torch NO_DEFAULT_PATH)
endif()
if(SKBUILD AND NOT Torch_DIR)
  message(FATAL_ERROR "PyTorch was not found. Install it first, and give pip --no-build-isolation so that it can see it.")
elseif(NOT EXISTS "${Torch_DIR}/TorchConfigVersion.cmake")
  message(FATAL_ERROR "LibTorch was not found. Install PyTorch, add LibTorch to CMAKE_PREFIX_PATH, or run ./dev build.")
endif()
get_filename_component(TORCH_ROOT "${Torch_DIR}" REALPATH)  # In conda's PyTorch, share/ is a link.
get_filename_component(TORCH_ROOT "${TORCH_ROOT}/../../.." ABSOLUTE)

include(${Torch_DIR}/TorchConfigVersion.cmake)
if(PACKAGE_VERSION VERSION_LESS 2.10 OR PACKAGE_VERSION VERSION_GREATER_EQUAL 2.15)
  message(FATAL_ERROR "LibTorch ${PACKAGE_VERSION} is in ${TORCH_ROOT}, but 2.10 to 2.14 is needed.")
endif()
set(TORCH_VERSION ${PACKAGE_VERSION})
message(STATUS "Found LibTorch ${TORCH_VERSION}: ${TORCH_ROOT}")

add_library(libtorch::cpu INTERFACE IMPORTED)
target_include_directories(libtorch::cpu INTERFACE ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
target_link_libraries(libtorch::cpu INTERFACE ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
# What LibTorch itself needs is the loader's business: a machine that builds need not have a GPU's driver.
target_link_options(libtorch::cpu INTERFACE LINKER:--allow-shlib-undefined)
