# Each optional dependency is on when it is found.
find_package(Threads REQUIRED)

find_program(TENLO_LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19)
if(TENLO_LLVM_CONFIG)
  set(found ON)
else()
  set(found OFF)
endif()
option(TENLO_WITH_LLVM "Generate CPU code with LLVM" ${found})
if(TENLO_WITH_LLVM)
  foreach(query includedir libdir libs)
    execute_process(COMMAND ${TENLO_LLVM_CONFIG} --${query} OUTPUT_VARIABLE llvm_${query}
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  add_library(tenlo_llvm INTERFACE IMPORTED)
  target_include_directories(tenlo_llvm INTERFACE ${llvm_includedir})
  target_link_directories(tenlo_llvm INTERFACE ${llvm_libdir})
  target_link_libraries(tenlo_llvm INTERFACE ${llvm_libs})
endif()

# Only the headers are needed: the driver and NVRTC are loaded at run time.
find_path(TENLO_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(TENLO_CUDA_INCLUDE)
  set(found ON)
else()
  set(found OFF)
endif()
option(TENLO_WITH_CUDA "Compile and run CUDA programs" ${found})
