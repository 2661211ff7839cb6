find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy 1.1 REQUIRED)
find_package(yaml-cpp 0.8 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG 1.6.32 REQUIRED)
find_package(JPEG REQUIRED)
if(NOT TARGET utf8proc::utf8proc)  # Debian's package has no file for find_package.
  find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
  find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
  add_library(utf8proc::utf8proc UNKNOWN IMPORTED)
  set_target_properties(utf8proc::utf8proc PROPERTIES IMPORTED_LOCATION ${UTF8PROC_LIBRARY}
                                                      INTERFACE_INCLUDE_DIRECTORIES ${UTF8PROC_INCLUDE_DIR})
endif()
find_package(SQLite3 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)  # CMake before 4.3 has only the older name.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
