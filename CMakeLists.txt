cmake_minimum_required(VERSION 3.22)
project(hfta VERSION 0.2.0 LANGUAGES C CXX)

option(HFTA_BUILD_TESTS "Build the tests, which need GoogleTest and RapidCheck" ON)
option(HFTA_UNITY "Compile files in large units, with a precompiled header, which is several times faster" ON)
option(HFTA_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Dependencies.cmake)
add_library(hfta_torch INTERFACE)
target_link_libraries(hfta_torch INTERFACE fmt::fmt libtorch::cpu)
target_compile_definitions(hfta_torch INTERFACE AT_PER_OPERATOR_HEADERS)
include(cmake/Cuda.cmake)
include(cmake/Targets.cmake)
include(cmake/Report.cmake)

hfta_headers(torch_headers ${PROJECT_SOURCE_DIR}/cmake/torch_headers.h USES hfta_torch)

hfta_library(hfta_search FOLDERS search USES fmt::fmt)
hfta_library(hfta_storage FOLDERS storage USES hfta_search SQLite3::SQLite3 nlohmann_json::nlohmann_json)
hfta_library(hfta_kernels FOLDERS fused/cpu/kernels SEPARATE USES hwy::hwy Threads::Threads)  # Highway's kernel files include themselves.
# Left to itself, the compiler fuses other multiplies and adds for AVX-512 than for AVX2, and their bits must agree.
target_compile_options(hfta_kernels PRIVATE -ffp-contract=off)
hfta_library(hfta_fused FOLDERS fused EXCEPT fused/cpu/kernels/* HEADERS torch_headers
             UNITS /cuda/ "/(core|graph|capture|state|backend)/" /cpu/
             USES hfta_torch hfta_kernels nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(hfta_fused PUBLIC HFTA_CUDA=$<BOOL:${with_cuda}>)
hfta_library(hfta_models FOLDERS models HEADERS torch_headers USES hfta_torch)
hfta_library(hfta_data FOLDERS tuner/base tuner/sweep tuner/data HEADERS torch_headers UNITS "/(base|sweep)/"
             USES hfta_search hfta_torch hfta_assets yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json ZLIB::ZLIB utf8proc::utf8proc
                  Iconv::Iconv zip::zip exif::exif PNG::PNG JPEG::JPEG)
hfta_library(hfta_tuner FOLDERS tuner/task tuner/train tuner/cluster tuner/coordinate tuner/report tuner/study
             HEADERS torch_headers UNITS "/(task|train|cluster)/"
             USES hfta_data hfta_storage hfta_fused hfta_models)
hfta_library(hfta_cli FOLDERS tuner/cli FILES tuner/model.cpp HEADERS torch_headers USES hfta_tuner CLI11::CLI11)
target_compile_definitions(hfta_cli PRIVATE HFTA_VERSION="${PROJECT_VERSION}")

hfta_program(hfta-tune FILES tuner/main.cpp USES hfta_cli)
hfta_program(hfta-bench FOLDERS bench/throughput UNITS /cpu/ HEADERS torch_headers USES hfta_fused hfta_models CLI11::CLI11)
hfta_program(hfta-bench-search FOLDERS bench/search USES hfta_search CLI11::CLI11 nlohmann_json::nlohmann_json)
include(cmake/Python.cmake)
include(cmake/Install.cmake)

if(HFTA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
