cmake_minimum_required(VERSION 3.22)
project(hfta VERSION 0.1.0 LANGUAGES C CXX)

option(HFTA_BUILD_TESTS "Build the tests, which need GoogleTest and RapidCheck" ON)
option(HFTA_UNITY "Compile the files of each folder as one, which is several times faster" ON)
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
include(cmake/Targets.cmake)

# What each folder may use: docs/architecture.md gives the reasons.
hfta_library(hfta_search FOLDERS search USES fmt::fmt)
hfta_library(hfta_storage FOLDERS storage USES hfta_search SQLite3::SQLite3 nlohmann_json::nlohmann_json)
hfta_library(hfta_kernels FOLDERS fused/cpu USES hwy::hwy)
hfta_library(hfta_fused FOLDERS fused EXCEPT fused/cpu/* USES hfta_torch hfta_kernels Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(hfta_fused PUBLIC HFTA_CUDA=$<BOOL:${with_cuda}>)
hfta_library(hfta_models FOLDERS models USES hfta_torch)
hfta_library(hfta_sweep FOLDERS tuner/input tuner/sweep
             USES hfta_search yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json ZLIB::ZLIB)
hfta_library(hfta_data FOLDERS tuner/data tuner/checkpoint USES hfta_sweep hfta_torch PNG::PNG JPEG::JPEG)
hfta_library(hfta_tuner FOLDERS tuner/run tuner/report USES hfta_data hfta_storage hfta_fused hfta_models)

hfta_program(hfta-tune FOLDERS tuner/cli USES hfta_tuner CLI11::CLI11)
target_compile_definitions(hfta-tune PRIVATE HFTA_VERSION="${PROJECT_VERSION}")
hfta_program(hfta-bench FOLDERS bench/throughput USES hfta_fused hfta_models CLI11::CLI11)
hfta_program(hfta-bench-search FOLDERS bench/search USES hfta_search CLI11::CLI11 nlohmann_json::nlohmann_json)

if(HFTA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
