# What a wheel holds besides Python code; pyproject.toml builds it. The folder tenlo/ of a wheel is
# a prefix with bin/, include/ and lib/. One library serves the extension, the command and C hosts.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
enable_language(CXX) # for LLVM's runtime library
include(CMakePackageConfigHelpers)

# ---- The library ----

# The command calls functions that are not exported, so all of it but its entry is in the library.
get_target_property(command_sources tenlo_cli SOURCES)
add_library(tenlo_wheel SHARED ${command_sources} $<TARGET_OBJECTS:tenlo>
            $<TARGET_OBJECTS:tenlo_tool> $<TARGET_OBJECTS:tenlo_bench>)
set_source_files_properties(${PROJECT_SOURCE_DIR}/cli/main.c PROPERTIES
  COMPILE_DEFINITIONS main=tenlo_main COMPILE_OPTIONS -fvisibility=default)
target_compile_definitions(tenlo_wheel PRIVATE $<TARGET_PROPERTY:tenlo,INTERFACE_COMPILE_DEFINITIONS>)
target_include_directories(tenlo_wheel PRIVATE ${PROJECT_SOURCE_DIR}
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:tenlo/include>)
set_target_properties(tenlo_wheel PROPERTIES
  OUTPUT_NAME tenlo SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME tenlo LINKER_LANGUAGE CXX
  INSTALL_RPATH_USE_LINK_PATH ON) # for a protobuf-c outside the loader's folders

# A process has one library of each name, so a shared libLLVM would force its libstdc++, and all
# else that it needs, on whatever is imported later. LLVM and the C++ runtime are therefore linked
# in, and hidden from the other copies that PyTorch and JAX bring.
set(components orcjit passes native)
if(llvm_targets-built MATCHES AArch64)
  list(APPEND components aarch64)
endif()
execute_process(COMMAND ${TENLO_LLVM_CONFIG} --link-static --libfiles ${components}
                OUTPUT_VARIABLE llvm_archives COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(llvm_archives UNIX_COMMAND "${llvm_archives}")
find_library(TENLO_ZLIB NAMES libz.a z libz.so.1 NAMES_PER_DIR REQUIRED)
find_library(TENLO_ZSTD NAMES libzstd.a zstd libzstd.so.1 NAMES_PER_DIR REQUIRED)
target_link_libraries(tenlo_wheel PRIVATE ${llvm_archives} ${TENLO_ZLIB} ${TENLO_ZSTD}
                      $<$<BOOL:${TENLO_WITH_ONNX}>:${TENLO_PROTOBUF_C}>
                      $<$<BOOL:${TENLO_WITH_JANSSON}>:${TENLO_JANSSON}>
                      Threads::Threads m rt ${CMAKE_DL_LIBS})
# -Bsymbolic also lets Debian's archives in, which are compiled for executables.
target_link_options(tenlo_wheel PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--gc-sections,--as-needed,--no-undefined,-Bsymbolic,--build-id,-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# ---- The extension tenlo._native, and the command ----

Python_add_library(tenlo_python MODULE WITH_SOABI native/runner.c native/view.c)
set_target_properties(tenlo_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/lib)
target_include_directories(tenlo_python PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tenlo_python SYSTEM PRIVATE ${TENLO_DLPACK_INCLUDE})

add_executable(tenlo_command command/main.c)
set_target_properties(tenlo_command PROPERTIES
  OUTPUT_NAME tenlo EXPORT_NAME cli INSTALL_RPATH $ORIGIN/../lib)

foreach(user tenlo_python tenlo_command)
  target_link_libraries(${user} PRIVATE tenlo_wheel)
  # Unlike a RUNPATH, an RPATH wins over another tenlo on LD_LIBRARY_PATH.
  target_link_options(${user} PRIVATE LINKER:--disable-new-dtags)
endforeach()

# ---- Installing ----

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(TARGETS tenlo_python LIBRARY DESTINATION tenlo)
install(TARGETS tenlo_wheel tenlo_command EXPORT wheel
        LIBRARY DESTINATION tenlo/lib NAMELINK_SKIP RUNTIME DESTINATION tenlo/bin)
install(FILES command/_tenlo_commands.py DESTINATION .)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION tenlo)

# A wheel cannot hold a symbolic link, so -ltenlo finds a linker script.
file(GENERATE OUTPUT package/libtenlo.so CONTENT "INPUT($<TARGET_FILE_NAME:tenlo_wheel>)\n")
set(to_includedir ../include)
set(run_path " -Wl,-rpath,\${libdir}")
configure_file(${PROJECT_SOURCE_DIR}/cmake/tenlo.pc.in package/tenlo.pc @ONLY)
write_basic_package_version_file(package/tenlo-config-version.cmake COMPATIBILITY SameMajorVersion)

set(package ${CMAKE_CURRENT_BINARY_DIR}/package)
install(FILES ${package}/libtenlo.so DESTINATION tenlo/lib)
install(FILES ${package}/tenlo.pc DESTINATION tenlo/lib/pkgconfig)
install(EXPORT wheel NAMESPACE tenlo:: FILE tenlo-targets.cmake DESTINATION tenlo/lib/cmake/tenlo)
install(FILES tenlo-config.cmake ${package}/tenlo-config-version.cmake
              ${PROJECT_SOURCE_DIR}/cmake/tenlo-aot.cmake
        DESTINATION tenlo/lib/cmake/tenlo)

# ---- The notices of the libraries inside, as their packages give them ----

set(licenses ${SKBUILD_METADATA_DIR}/licenses)
set(TENLO_NOTICES "" CACHE PATH "A folder of notices for the wheel, in place of Debian's")
if(TENLO_NOTICES)
  install(DIRECTORY ${TENLO_NOTICES}/ DESTINATION ${licenses})
else()
  string(REGEX MATCH [0-9]+ llvm_major ${llvm_version})
  set(libraries llvm protobuf-c jansson xxhash dlpack zlib zstd gcc)
  set(packages llvm-${llvm_major}-dev libprotobuf-c-dev libjansson-dev libxxhash-dev libdlpack-dev
               zlib1g libzstd1 libstdc++6)
  foreach(library package IN ZIP_LISTS libraries packages)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${licenses}/${library} OPTIONAL)
  endforeach()
  # Debian's notices only refer to these.
  install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3
          DESTINATION ${licenses} OPTIONAL)
endif()
if(TENLO_WITH_CUDA)
  # NVTX is all in its headers. Its licence is LLVM's, and its notice is their first comment.
  file(READ ${TENLO_CUDA_INCLUDE}/nvtx3/nvToolsExt.h header)
  string(REGEX MATCH "/\\*([^*]|\\*[^/])*\\*/" notice "${header}")
  file(WRITE ${package}/NOTICE "${notice}\n")
  install(FILES ${package}/NOTICE DESTINATION ${licenses}/nvtx)
endif()
