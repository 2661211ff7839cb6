# hfta_library and hfta_program: NAME FOLDERS <folders whose .cpp files it holds> USES <targets>

# Parsing LibTorch's headers is most of the time that a file takes, so the files of one folder compile as one.
# Highway's kernel files include themselves, and stay apart.
function(hfta_join_folder source)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  if(NOT folder STREQUAL "${PROJECT_SOURCE_DIR}/fused/cpu")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endif()
endfunction()

function(hfta_fill_target name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;USES" ${ARGN})
  foreach(folder IN LISTS ARG_FOLDERS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    target_sources(${name} PRIVATE ${sources})
    foreach(source IN LISTS sources)
      hfta_join_folder(${source})
    endforeach()
  endforeach()
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${HFTA_UNITY} UNITY_BUILD_MODE GROUP)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  # Options structs are filled with designated initializers that leave defaults out.
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                         $<$<BOOL:${HFTA_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

function(hfta_library name)
  add_library(${name} STATIC)
  hfta_fill_target(${name} ${ARGN})
endfunction()

function(hfta_program name)
  add_executable(${name})
  hfta_fill_target(${name} ${ARGN})
endfunction()
