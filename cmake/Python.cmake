# The Python package, in python/hfta of the build folder. It is the target hfta-python, if there is a Python for it.

set(HFTA_PYTHON AUTO CACHE STRING "Build the Python package: ON, OFF, or AUTO for wherever Python has this LibTorch")
set_property(CACHE HFTA_PYTHON PROPERTY STRINGS AUTO ON OFF)
string(TOUPPER "${HFTA_PYTHON}" python_choice)
set(installed_python lib/hfta/python)

set(why_not "")
if(python_choice)
  find_package(Python3 3.10 COMPONENTS Interpreter Development.Module)
endif()
if(NOT python_choice)
  set(why_not "HFTA_PYTHON is off")
elseif(NOT Python3_FOUND)
  set(why_not "there is no Python 3.10 or later with its headers")
else()
  hfta_find_pytorch(${Python3_EXECUTABLE})
  get_filename_component(its_libtorch "${python_torch}/lib/libtorch_cpu.so" REALPATH)
  get_filename_component(our_libtorch "${TORCH_ROOT}/lib/libtorch_cpu.so" REALPATH)
  if(NOT its_libtorch STREQUAL our_libtorch)
    set(why_not "${Python3_EXECUTABLE} has no PyTorch with the LibTorch in ${TORCH_ROOT}")
  endif()
endif()

if(why_not)
  if(python_choice AND NOT python_choice STREQUAL "AUTO")
    message(FATAL_ERROR "HFTA_PYTHON is on, but ${why_not}.")
  endif()
  message(STATUS "Building without the Python package: ${why_not}")
  target_compile_definitions(hfta-tune PRIVATE HFTA_PYTHON="" HFTA_INSTALLED_PYTHON="")
  return()
endif()

# pybind11's headers come with PyTorch's, in the version that it was built with.
Python3_add_library(hfta-python MODULE WITH_SOABI)
hfta_fill_target(hfta-python FOLDERS python/core HEADERS torch_headers USES hfta_cli ${python_torch}/lib/libtorch_python.so)
set(package ${PROJECT_BINARY_DIR}/python/hfta)
set_target_properties(hfta-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                             CXX_VISIBILITY_PRESET hidden)

file(WRITE ${package}/_build.py
     "VERSION = \"${PROJECT_VERSION}\"\nTORCH_VERSION = \"${TORCH_VERSION}\"\nCUDA_VERSION = \"${cuda_version}\"\n")
file(GLOB python_sources CONFIGURE_DEPENDS python/hfta/*.py python/hfta/*.pyi python/hfta/py.typed)
foreach(source IN LISTS python_sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

add_dependencies(hfta-tune hfta-python)
target_compile_definitions(hfta-tune PRIVATE HFTA_PYTHON="${Python3_EXECUTABLE}"
                                             HFTA_INSTALLED_PYTHON="../${installed_python}")
