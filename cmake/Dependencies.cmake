include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)

# PyPI's PyTorch carries fmt's headers but not its library, and they would hide those of any other fmt.
if(EXISTS ${TORCH_ROOT}/include/fmt AND NOT EXISTS ${TORCH_ROOT}/lib/cmake/fmt)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_include_directories(fmt::fmt INTERFACE ${TORCH_ROOT}/include)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
endif()

find_package(Threads REQUIRED)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_package(hwy 1.0.3 REQUIRED)
else()
  find_package(hwy 1.1 REQUIRED)
endif()
find_package(yaml-cpp 0.7 REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # 0.7 has only the older name.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG 1.6.32 REQUIRED)
find_package(JPEG REQUIRED)

# For libraries whose Debian package has no file for find_package, or one that needs more packages.
function(hfta_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  if(NOT TARGET ${name}::${name})
    add_library(${name}::${name} UNKNOWN IMPORTED)
    set_target_properties(${name}::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                                                      INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()
hfta_find_library(utf8proc utf8proc.h)
hfta_find_library(zip zip.h)
hfta_find_library(exif libexif/exif-data.h)

# Where GNU libiconv is installed, as with conda, its header hides the C library's, so it must be linked.
find_library(GNU_ICONV_LIBRARY iconv)
if(GNU_ICONV_LIBRARY)
  set(Iconv_IS_BUILT_IN FALSE)
endif()
find_package(Iconv REQUIRED)

find_package(SQLite3 3.38 REQUIRED)  # The first that always has the JSON functions.
if(NOT TARGET SQLite3::SQLite3)  # CMake before 4.3 has only the older name.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()
