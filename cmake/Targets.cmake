# hfta_library and hfta_program: NAME FOLDERS <folders whose .cpp files it holds> USES <targets>

function(hfta_fill_target name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;USES" ${ARGN})
  foreach(folder IN LISTS ARG_FOLDERS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    target_sources(${name} PRIVATE ${sources})
  endforeach()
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
