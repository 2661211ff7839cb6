find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy 1.1 REQUIRED)
find_package(yaml-cpp 0.8 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(SQLite3 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)  # CMake before 4.3 has only the older name.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()

# LibTorch comes from CMAKE_PREFIX_PATH or, failing that, from the PyTorch that `python3` imports.
find_package(Torch QUIET)
if(NOT Torch_FOUND)
  execute_process(COMMAND python3 -c "import torch; print(torch.utils.cmake_prefix_path)"
                  OUTPUT_VARIABLE python_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(Torch QUIET HINTS ${python_torch})
endif()
if(NOT Torch_FOUND)
  message(FATAL_ERROR "LibTorch was not found. Install PyTorch, add LibTorch to CMAKE_PREFIX_PATH, or run ./dev build.")
endif()
if(Torch_VERSION VERSION_LESS 2.10 OR Torch_VERSION VERSION_GREATER_EQUAL 2.15)
  message(FATAL_ERROR "LibTorch ${Torch_VERSION} is in ${Torch_DIR}, but 2.10 to 2.14 is needed.")
endif()

add_library(hfta_torch INTERFACE)
# fmt goes first: a pip-installed PyTorch carries fmt headers of its own, which must not hide the linked library's.
target_link_libraries(hfta_torch INTERFACE fmt::fmt ${TORCH_LIBRARIES})
target_compile_definitions(hfta_torch INTERFACE AT_PER_OPERATOR_HEADERS)
