# hfta_library and hfta_program: NAME FOLDERS <folders whose .cpp files it holds> USES <targets>
# FILES and EXCEPT add files and leave them out, by name or pattern.
# In a build for CUDA, a target also holds its folders' .cu files, each compiled by itself.
#
# Instantiating LibTorch's templates takes seconds in any file, so a target's files compile as one unit. To keep both
# cores busy and a rebuild short, UNITS splits it: the files whose paths match one of its expressions are a unit.
# SEPARATE compiles each file by itself. HEADERS names a target whose precompiled header it uses.

function(hfta_assign_unit source)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
  set(unit rest)
  foreach(expression IN LISTS ARGN)
    if(path MATCHES "${expression}")
      string(REGEX MATCH "[a-z_]+" unit "${expression}")
      break()
    endif()
  endforeach()
  if(path MATCHES "\\.cpp$")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
  endif()
endfunction()

function(hfta_fill_target name)
  cmake_parse_arguments(ARG SEPARATE HEADERS "FOLDERS;FILES;EXCEPT;USES;UNITS" ${ARGN})
  set(patterns ${ARG_FILES})
  foreach(folder IN LISTS ARG_FOLDERS)
    list(APPEND patterns ${folder}/*.cpp)
    if(with_cuda)
      list(APPEND patterns ${folder}/*.cu)
    endif()
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  if(ARG_EXCEPT)
    file(GLOB_RECURSE left_out ${ARG_EXCEPT})
    list(REMOVE_ITEM sources ${left_out})
  endif()
  target_sources(${name} PRIVATE ${sources})
  foreach(source IN LISTS sources)
    hfta_assign_unit(${source} ${ARG_UNITS})
  endforeach()
  if(HFTA_UNITY AND NOT ARG_SEPARATE)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  endif()
  if(HFTA_UNITY AND ARG_HEADERS)
    target_precompile_headers(${name} REUSE_FROM ${ARG_HEADERS})
  endif()
  # The Python extension links the libraries too. With hidden symbols, its calls are as direct as a program's.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  # Options structs are filled with designated initializers that leave defaults out.
  set(cxx_options -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HFTA_WARNINGS_AS_ERRORS}>:-Werror>)
  set(cuda_options --expt-relaxed-constexpr -Xcompiler=-Wall
                   $<$<BOOL:${HFTA_WARNINGS_AS_ERRORS}>:-Werror=all-warnings>)
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>"
                                         "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
endfunction()

function(hfta_library name)
  add_library(${name} STATIC)
  hfta_fill_target(${name} ${ARGN})
endfunction()

# A target that only precompiles HEADER. Those that use it must be optimised as it is.
function(hfta_headers name header)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT)
  hfta_fill_target(${name} FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp SEPARATE ${ARGN})
  target_precompile_headers(${name} PRIVATE $<$<AND:$<BOOL:${HFTA_UNITY}>,$<COMPILE_LANGUAGE:CXX>>:${header}>)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

function(hfta_program name)
  add_executable(${name})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fPIC>)  # As the precompiled headers are.
  hfta_fill_target(${name} ${ARGN})
endfunction()
