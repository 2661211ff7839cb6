# hfta_library and hfta_program: NAME FOLDERS <folders whose .cpp files it holds> USES <targets>
# FILES and EXCEPT add files and leave them out, by name or pattern.
# In a build for CUDA, a target also holds its folders' .cu files, each compiled by itself.

# Parsing LibTorch's headers is most of the time that a file takes, so the files of one folder compile as one.
# Highway's kernel files include themselves, and stay apart.
function(hfta_join_folder source)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  if(source MATCHES "\\.cpp$" AND NOT folder STREQUAL "${PROJECT_SOURCE_DIR}/fused/cpu")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endif()
endfunction()

function(hfta_fill_target name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;FILES;EXCEPT;USES" ${ARGN})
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
    hfta_join_folder(${source})
  endforeach()
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${HFTA_UNITY} UNITY_BUILD_MODE GROUP)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  # Options structs are filled with designated initializers that leave defaults out.
  set(cxx_options -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HFTA_WARNINGS_AS_ERRORS}>:-Werror>)
  set(cuda_options --expt-relaxed-constexpr -Xcompiler=-Wall
                   $<$<BOOL:${HFTA_WARNINGS_AS_ERRORS}>:-Werror=all-warnings>)
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>"
                                         "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
endfunction()

# The Python extension links these too. With hidden symbols, its calls are as direct as a program's.
function(hfta_library name)
  add_library(${name} STATIC)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  hfta_fill_target(${name} ${ARGN})
endfunction()

function(hfta_program name)
  add_executable(${name})
  hfta_fill_target(${name} ${ARGN})
endfunction()
