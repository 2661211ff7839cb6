# `cmake --install`, and the part of it that makes a wheel. What is installed finds its libraries where the build did.

if(TARGET hfta-python)
  set(destination ${installed_python}/hfta)
  if(SKBUILD)
    set(destination hfta)
  endif()
  set_target_properties(hfta-python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS hfta-python DESTINATION ${destination} COMPONENT python)
  install(FILES ${python_sources} ${package}/_build.py DESTINATION ${destination} COMPONENT python)
endif()

set_target_properties(hfta-tune PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS hfta-tune DESTINATION bin)
install(DIRECTORY configs DESTINATION share/hfta PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/hfta)

# hfta::hfta. Its public headers are the first two, and the rest are what those include.
foreach(header tuner/model.h fused/fuser.h models/network.h search/value.h fused/backend/rule.h fused/core/device.h
               fused/core/own_optimizer.h fused/core/portable.h fused/core/recipe.h fused/core/settings.h
               fused/core/task.h fused/exec/array.h fused/plan/array_plan.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/hfta/${folder})
endforeach()
add_library(hfta INTERFACE)
target_link_libraries(hfta INTERFACE hfta_cli)
target_include_directories(hfta INTERFACE $<INSTALL_INTERFACE:include/hfta>)
target_compile_features(hfta INTERFACE cxx_std_20)
get_directory_property(libraries BUILDSYSTEM_TARGETS)
list(FILTER libraries INCLUDE REGEX "^hfta_")
install(TARGETS hfta ${libraries} EXPORT hfta DESTINATION lib/hfta)
install(EXPORT hfta NAMESPACE hfta:: FILE hftaTargets.cmake DESTINATION lib/cmake/hfta)

include(CMakePackageConfigHelpers)
configure_file(cmake/hftaConfig.cmake.in hftaConfig.cmake @ONLY)
write_basic_package_version_file(hftaConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/hftaConfig.cmake ${PROJECT_BINARY_DIR}/hftaConfigVersion.cmake
              cmake/Dependencies.cmake cmake/LibTorch.cmake DESTINATION lib/cmake/hfta)
