find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Few programs, with a CTest entry each, because loading LibTorch costs more than most tests.
function(hfta_tests path)
  cmake_path(GET path FILENAME folder)
  hfta_program(test-${folder} FOLDERS ${path} USES ${ARGN}
               USES GTest::gtest_main GTest::gmock rapidcheck rapidcheck_gtest)
  set_target_properties(test-${folder} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(test-${folder} PRIVATE -O0)  # Halves their build time.
  target_compile_definitions(test-${folder} PRIVATE HFTA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_test(NAME ${folder} COMMAND test-${folder} --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 900)
endfunction()

hfta_headers(test_headers ${CMAKE_CURRENT_SOURCE_DIR}/headers.h USES hfta_torch GTest::gmock rapidcheck rapidcheck_gtest)
target_compile_options(test_headers PRIVATE -O0)

# The plain training loop that fused code is compared with, and other helpers of the tests of fused/ and of models/.
set(fused_support fused/solo.cpp fused/support.cpp)
hfta_library(test_support FILES ${fused_support} HEADERS test_headers
             USES hfta_fused hfta_models GTest::gmock rapidcheck rapidcheck_gtest)
target_compile_options(test_support PRIVATE -O0)

hfta_tests(search hfta_search)
hfta_tests(storage hfta_storage)
hfta_tests(fused/cpu/kernels hfta_kernels)
target_compile_options(test-kernels PRIVATE -O1)  # Their plain loops are long.
hfta_tests(fused test_support HEADERS test_headers UNITS /kernels/
           EXCEPT ${fused_support} fused/cpu/kernels/*_test.cpp fused/cpu/kernels/plain.cpp)
hfta_tests(models test_support HEADERS test_headers)
hfta_tests(tuner hfta_tuner HEADERS test_headers UNITS "/(base|data)/" /sweep/ "/(report|study)/")
hfta_tests(fuzz hfta_tuner HEADERS test_headers EXCEPT fuzz/main.cpp)

# It takes the place of LibTorch's CUDA, so it needs a LibTorch that has none.
if(NOT EXISTS ${TORCH_ROOT}/lib/libtorch_cuda.so)
  add_library(simulated-gpu MODULE)
  hfta_fill_target(simulated-gpu FOLDERS simulated_gpu USES hfta_torch)
  set_target_properties(simulated-gpu PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_compile_options(simulated-gpu PRIVATE -O1)
  file(GENERATE OUTPUT on-simulated-gpu INPUT simulated_gpu/on-simulated-gpu.in USE_SOURCE_PERMISSIONS)
endif()

# For ./dev fuzz, which instruments the whole build. It holds only the readers, so that no more is compiled.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=fuzzer-no-link")
  set(readers report/query.cpp report/leaderboard.cpp task/snapshot.cpp
              cluster/messages.cpp cluster/slurm/answers.cpp)
  list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/tuner/)
  hfta_program(hfta-fuzz FOLDERS fuzz FILES ${readers} EXCEPT fuzz/*_test.cpp USES hfta_data hfta_storage)
  target_link_options(hfta-fuzz PRIVATE -fsanitize=fuzzer)
endif()

# For ./dev sanitize: the kernels compiled again, under their own tests and under those of models/, which reach them
# with the shapes and offsets that fused/cpu/lanes works out. All are left out of `all` and of the linter's list of files.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
hfta_library(sanitized_kernels FOLDERS ${PROJECT_SOURCE_DIR}/fused/cpu/kernels SEPARATE USES hwy::hwy)
target_compile_options(sanitized_kernels PUBLIC ${sanitizers} -Og -g1 -w)  # Sanitizers cause false warnings.
target_compile_options(sanitized_kernels PRIVATE $<TARGET_PROPERTY:hfta_kernels,COMPILE_OPTIONS>)
target_link_options(sanitized_kernels PUBLIC ${sanitizers})
foreach(folder kernels models)
  # Given as objects, the kernels go before those of any library.
  add_executable(test-${folder}-sanitized $<TARGET_OBJECTS:test-${folder}> $<TARGET_OBJECTS:sanitized_kernels>)
  target_link_libraries(test-${folder}-sanitized sanitized_kernels $<TARGET_PROPERTY:test-${folder},LINK_LIBRARIES>)
  set_target_properties(test-${folder}-sanitized PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
set_target_properties(sanitized_kernels test-kernels-sanitized test-models-sanitized
                      PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)

# These drive the binary as a user does.
hfta_tests(e2e fmt::fmt nlohmann_json::nlohmann_json SQLite3::SQLite3 PNG::PNG JPEG::JPEG
           FILES ${PROJECT_SOURCE_DIR}/tuner/base/child.cpp UNITS /base/)
add_dependencies(test-e2e hfta-tune)
target_compile_definitions(test-e2e PRIVATE HFTA_TUNE="$<TARGET_FILE:hfta-tune>")

if(TARGET hfta-python)
  add_test(NAME python COMMAND Python3::Interpreter -m pytest -q -rfEs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python HFTA_TUNE=$<TARGET_FILE:hfta-tune> HFTA_CMAKE=${CMAKE_COMMAND}
                  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CUDA_VISIBLE_DEVICES=)  # tests/gpu is for GPUs.
  set_tests_properties(python PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 1800)

  # The examples of the manual. Those in C++ become one program.
  add_test(NAME docs COMMAND Python3::Interpreter -m pytest -q -rfEs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/docs)
  set_tests_properties(docs PROPERTIES ENVIRONMENT HFTA_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 900)
  file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
  add_custom_command(OUTPUT docs_examples.cpp DEPENDS docs/examples.py ${pages}
                     COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/docs/examples.py docs_examples.cpp)
  add_executable(test-docs-cpp docs_examples.cpp)
  target_link_libraries(test-docs-cpp hfta_fused hfta_models)
  target_compile_options(test-docs-cpp PRIVATE -O0)
  set_target_properties(test-docs-cpp PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                                 EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME docs-cpp COMMAND test-docs-cpp)
else()
  message(WARNING "The Python package is not built, so its tests and those of the manual are left out.")
endif()

find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME layers COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py)
  add_test(NAME bench COMMAND Python3::Interpreter -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/bench)
  set_tests_properties(bench PROPERTIES TIMEOUT 900
                       ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench;HFTA_BUILD=${PROJECT_BINARY_DIR}")
else()
  message(WARNING "There is no Python 3.10 or later, so the tests of includes and of the benchmark's scripts are left out.")
endif()
