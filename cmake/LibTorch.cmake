# Finds LibTorch, and defines the target libtorch::cpu and the variables TORCH_ROOT and TORCH_VERSION.
#
# It names the headers and libraries itself, as PyTorch's extension builder does. find_package(Torch) stops with an error
# if LibTorch has CUDA and the machine has no CUDA toolkit, and that is the PyTorch which pip installs by default.

# Sets `python_torch` to the folder of that Python's PyTorch, if it has one. pip hides it from a build, but not under -E.
function(hfta_find_pytorch python)
  set(code "from importlib.util import find_spec; print(find_spec('torch').submodule_search_locations[0])")
  execute_process(COMMAND ${python} -c "${code}" OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT folder)
    execute_process(COMMAND ${python} -E -c "${code}" OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  set(python_torch "${folder}" PARENT_SCOPE)
endfunction()

# From Torch_DIR, CMAKE_PREFIX_PATH or, failing those, the PyTorch that Python would import.
set(python python3)
if(Python3_EXECUTABLE)
  set(python ${Python3_EXECUTABLE})
endif()
if(NOT SKBUILD)
  find_path(Torch_DIR TorchConfig.cmake PATH_SUFFIXES share/cmake/Torch Torch NO_SYSTEM_ENVIRONMENT_PATH)
endif()
if(NOT Torch_DIR)
  hfta_find_pytorch(${python})
  find_path(Torch_DIR TorchConfig.cmake HINTS ${python_torch} PATH_SUFFIXES share/cmake/Torch NO_DEFAULT_PATH)
endif()
if(NOT EXISTS "${Torch_DIR}/TorchConfigVersion.cmake")
  message(FATAL_ERROR "LibTorch was not found. Install PyTorch, add LibTorch to CMAKE_PREFIX_PATH, or run ./dev build.")
endif()
get_filename_component(TORCH_ROOT "${Torch_DIR}" REALPATH)  # In conda's PyTorch, share/ is a link.
get_filename_component(TORCH_ROOT "${TORCH_ROOT}/../../.." ABSOLUTE)

include(${Torch_DIR}/TorchConfigVersion.cmake)
if(PACKAGE_VERSION VERSION_LESS 2.11 OR PACKAGE_VERSION VERSION_GREATER_EQUAL 2.17)  # As in pyproject.toml.
  message(FATAL_ERROR "${TORCH_ROOT} has PyTorch ${PACKAGE_VERSION}, but hfta works with 2.11 to 2.16. Install one of those.")
endif()
set(TORCH_VERSION ${PACKAGE_VERSION})
message(STATUS "Found LibTorch ${TORCH_VERSION}: ${TORCH_ROOT}")

add_library(libtorch::cpu INTERFACE IMPORTED)
target_include_directories(libtorch::cpu INTERFACE ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
target_link_libraries(libtorch::cpu INTERFACE ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
# What LibTorch itself needs is the loader's business: a machine that builds need not have a GPU's driver.
target_link_options(libtorch::cpu INTERFACE LINKER:--allow-shlib-undefined)
