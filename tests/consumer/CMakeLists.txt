# A project of its own, which tests/python/test_install.py builds against an installed prefix.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(hfta REQUIRED)
add_executable(tune-gated main.cpp)
target_link_libraries(tune-gated PRIVATE hfta::hfta)
