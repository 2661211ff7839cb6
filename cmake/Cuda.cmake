# Decides whether to build for CUDA, and sets `with_cuda`. If so, it sets `cuda_version`, enables the language and adds
# CUDA to hfta_torch.

set(HFTA_CUDA AUTO CACHE STRING "Build for CUDA: ON, OFF, or AUTO for wherever LibTorch has CUDA and nvcc is found")
set_property(CACHE HFTA_CUDA PROPERTY STRINGS AUTO ON OFF)
string(TOUPPER "${HFTA_CUDA}" cuda_choice)

set(with_cuda OFF)
if(NOT cuda_choice)
  set(why_not "HFTA_CUDA is off")
elseif(NOT EXISTS ${TORCH_ROOT}/lib/libtorch_cuda.so)
  set(why_not "the LibTorch in ${TORCH_ROOT} has no CUDA")
else()
  if(NOT DEFINED ENV{CUDACXX})
    # pip installs the nvcc that suits this PyTorch: see packaging/pytorch_requirement.py.
    execute_process(COMMAND ${python} -c "import nvidia.cu13 as cuda; print(*cuda.__path__, sep=';')"
                    OUTPUT_VARIABLE from_pypi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${CUDAToolkit_ROOT} ${from_pypi} ENV CUDA_HOME ENV CUDA_PATH
                 PATHS /usr/local/cuda PATH_SUFFIXES bin)
  endif()
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(with_cuda ON)
  else()
    set(why_not "nvcc was not found (put it on PATH, or set CMAKE_CUDA_COMPILER)")
  endif()
endif()
if(NOT with_cuda)
  if(cuda_choice AND NOT cuda_choice STREQUAL "AUTO")
    message(FATAL_ERROR "HFTA_CUDA is on, but ${why_not}.")
  endif()
  message(STATUS "Building for the CPU only: ${why_not}")
  return()
endif()

# Those of TORCH_CUDA_ARCH_LIST, or else of the GPUs present, or else the oldest that CUDA 13 knows. Each comes with its
# PTX, which the driver compiles for any newer GPU.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(NOT TORCH_CUDA_ARCH_LIST)
    set(TORCH_CUDA_ARCH_LIST "$ENV{TORCH_CUDA_ARCH_LIST}")
  endif()
  set(capabilities "${TORCH_CUDA_ARCH_LIST}")
  if(NOT capabilities)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
    if(failed)
      set(capabilities 7.5)
    endif()
  endif()
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${capabilities}")
  if(NOT architectures)
    message(FATAL_ERROR "'${capabilities}' names no compute capability. Set TORCH_CUDA_ARCH_LIST to some, like '8.0 9.0'.")
  endif()
  string(REPLACE "." "" CMAKE_CUDA_ARCHITECTURES "${architectures}")
  list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
endif()

if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)  # The one that LibTorch uses.
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(cuda_version ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})
message(STATUS "Building for CUDA ${cuda_version}, architectures ${CMAKE_CUDA_ARCHITECTURES}")

# libtorch_cuda registers its kernels as it loads. A program may name none of its symbols, and must load it all the same.
target_link_libraries(hfta_torch INTERFACE
                      "-Wl,--push-state,--no-as-needed,\"${TORCH_ROOT}/lib/libtorch_cuda.so\",--pop-state"
                      ${TORCH_ROOT}/lib/libc10_cuda.so CUDA::cudart)

# LibTorch's headers include those of cuBLAS and its kin, which PyPI's PyTorch brings and PyPI's nvcc does not.
if(EXISTS ${TORCH_ROOT}/../nvidia/cu13/include)
  target_compile_options(hfta_torch INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-idirafter${TORCH_ROOT}/../nvidia/cu13/include>)
endif()
