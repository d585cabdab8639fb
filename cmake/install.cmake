# What `cmake --install` and CPack deliver.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenlo)
set(package ${PROJECT_BINARY_DIR}/package)

install(TARGETS tenlo_cli tenlo)
install(TARGETS tenlo_dist COMPONENT dist)
install(TARGETS tenlo_shared EXPORT tenlo)
if(TENLO_WITH_DLPACK)
  install(DIRECTORY include/tenlo TYPE INCLUDE)
else()
  install(DIRECTORY include/tenlo TYPE INCLUDE PATTERN dlpack.h EXCLUDE)
endif()
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)

# What a host of the static library must link besides.
set(static_needs "")
if(TENLO_WITH_LLVM)
  list(APPEND static_needs ${llvm_library})
  cmake_path(GET llvm_library PARENT_PATH llvm_folder)
  if(NOT llvm_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    list(APPEND static_needs -Wl,-rpath,${llvm_folder})
  endif()
endif()
if(TENLO_WITH_ONNX)
  list(APPEND static_needs ${TENLO_PROTOBUF_C_SHARED})
endif()
list(APPEND static_needs -pthread -lm -ldl)

# ---- find_package(tenlo) ----

install(EXPORT tenlo NAMESPACE tenlo:: FILE tenlo-targets.cmake DESTINATION ${package_folder})
configure_package_config_file(cmake/tenlo-config.cmake.in ${package}/tenlo-config.cmake
  INSTALL_DESTINATION ${package_folder}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(${package}/tenlo-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${package}/tenlo-config.cmake ${package}/tenlo-config-version.cmake
              cmake/tenlo-aot.cmake
        DESTINATION ${package_folder})

# ---- pkg-config. Outside /usr the loader may not find the library, so hosts get a run path. ----

file(RELATIVE_PATH to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_needs " " private_libs)
set(run_path "")
configure_file(cmake/tenlo.pc.in ${package}/system/tenlo.pc @ONLY)
set(run_path " -Wl,-rpath,\${libdir}")
configure_file(cmake/tenlo.pc.in ${package}/elsewhere/tenlo.pc @ONLY)
install(CODE [[
  set(tenlo_place elsewhere)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(tenlo_place system)
  endif()]])
install(FILES ${package}/\${tenlo_place}/tenlo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# ---- cpack ----

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SET_DESTDIR ON)
  set(CPACK_INSTALL_PREFIX /usr)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The tenlo developers")
  # tenlo-dist has a package of its own, so that the library's does not pull in MPI.
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_ALL Unspecified dist)
  set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME tenlo)
  set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_SUGGESTS tenlo-dist)
  set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION
      "The tenlo program, its shared and static library, and its headers.")
  set(CPACK_DEBIAN_DIST_DESCRIPTION "The tenlo-dist program, a benchmark of tensor-parallel inference.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
