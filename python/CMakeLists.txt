# The extension module tenlo._native, which holds the whole library. pyproject.toml builds it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
enable_language(CXX) # for LLVM's runtime library

Python_add_library(tenlo_python MODULE WITH_SOABI native/runner.c native/view.c
                   $<TARGET_OBJECTS:tenlo>)
add_dependencies(tenlo_python tenlo)
set_target_properties(tenlo_python PROPERTIES OUTPUT_NAME _native LINKER_LANGUAGE CXX)
target_include_directories(tenlo_python PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tenlo_python SYSTEM PRIVATE ${TENLO_DLPACK_INCLUDE})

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
find_library(TENLO_ZLIB NAMES z libz.so.1 REQUIRED)
find_library(TENLO_ZSTD NAMES zstd libzstd.so.1 REQUIRED)
target_link_libraries(tenlo_python PRIVATE ${llvm_archives} ${TENLO_ZLIB} ${TENLO_ZSTD}
                      $<$<BOOL:${TENLO_WITH_ONNX}>:${TENLO_PROTOBUF_C_SHARED}>
                      Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(tenlo_python PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--gc-sections,--as-needed,-Bsymbolic,--build-id
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS tenlo_python LIBRARY DESTINATION tenlo COMPONENT python)
