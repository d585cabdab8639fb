# Stand-ins for the CUDA driver, NVRTC and cuBLAS; see docs/gpu-testing.md. They are never installed.
add_custom_target(standins ALL)
if(TENLO_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(TENLO_NO_EMULATION)
  message(STATUS "Emulated CUDA tests will be skipped: ${TENLO_NO_EMULATION}")
  return()
endif()

# Fibers would confuse a sanitizer, and the checks are too slow unless they are optimised.
set(uninstrumented -fno-sanitize=all -O3)

function(add_standin target name version)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_include_directories(${target} SYSTEM PUBLIC ${TENLO_CUDA_INCLUDE})
  target_compile_options(${target} PRIVATE ${uninstrumented})
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:-z,nodelete)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
  add_dependencies(standins ${target})
endfunction()

add_library(standin_hooks STATIC hooks.c)
target_compile_options(standin_hooks PRIVATE ${uninstrumented} -fno-plt -g0)

# The device side: what runs a kernel.
set(device async_copy.c check.c check_shared.c fiber.c grid.c matrix.c mbarrier.c object.c order.c
           queue.c sync.c tma.c wgmma.c)

add_standin(standin_cuda cuda 1 ${device}
            capture.c context.c copy.c device.c graph.c memory.c module.c stream.c tensor_map.c)
add_dependencies(standin_cuda standin_hooks)
# Kernels link against the driver alone, and find the maths library through it.
target_link_options(standin_cuda PRIVATE LINKER:--no-as-needed)
target_compile_definitions(standin_cuda PRIVATE
  TL_EMU_CXX="${TENLO_STANDIN_CXX}"
  TL_EMU_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
  TL_EMU_CACHE="${CMAKE_CURRENT_BINARY_DIR}/cache"
  TL_EMU_DRIVER="$<TARGET_FILE:standin_cuda>"
  TL_EMU_HOOKS="$<TARGET_FILE:standin_hooks>")

get_filename_component(toolkit_libraries ${TENLO_REAL_NVRTC} DIRECTORY)
add_standin(standin_nvrtc nvrtc 13 nvrtc.c)
target_compile_definitions(standin_nvrtc PRIVATE
  TL_EMU_REAL_NVRTC="${TENLO_REAL_NVRTC}"
  TL_EMU_REAL_BUILTINS="${toolkit_libraries}/libnvrtc-builtins.so")

add_standin(standin_cublaslt cublasLt 13 cublaslt.c gemm.c)
target_link_libraries(standin_cublaslt PRIVATE standin_cuda)
add_standin(standin_cublas cublas 13 cublas.c)
target_link_libraries(standin_cublas PRIVATE standin_cublaslt standin_cuda)

if(TENLO_WITH_NCCL)
  add_standin(standin_nccl nccl 2 nccl.c)
  target_include_directories(standin_nccl SYSTEM PRIVATE ${TENLO_NCCL_INCLUDE})
  target_link_libraries(standin_nccl PRIVATE standin_cuda)
endif()

add_standin(standin_nvtx nvtx_tool 1 nvtx_tool.c)
target_link_libraries(standin_nvtx PRIVATE standin_cuda)

foreach(major 12 13)
  add_standin(standin_versioned_${major} versioned ${major} versioned.c)
  target_compile_definitions(standin_versioned_${major} PRIVATE TL_EMU_VERSION=${major})
  set_target_properties(standin_versioned_${major} PROPERTIES SUFFIX .so.${major})
  set_property(TARGET standin_versioned_${major} PROPERTY SOVERSION) # both would claim one link
endforeach()

# The real ones version their symbols by the library's name.
target_link_options(standin_nvrtc PRIVATE LINKER:--default-symver)
target_link_options(standin_cublas PRIVATE LINKER:--default-symver)
target_link_options(standin_cublaslt PRIVATE LINKER:--default-symver)
