# Tests of the stand-ins themselves, which link against them as a CUDA program would.
foreach(part driver graph kernel cublas cublaslt generated tensor_core)
  set(name standin_${part}_test)
  tenlo_add_emulated_test(${name} ${name})
  if(NOT TENLO_NO_EMULATION)
    add_executable(${name} ${part}_test.c harness.c)
    target_link_libraries(${name} PRIVATE standin_cuda standin_nvrtc standin_cublas standin_cublaslt
                          ${TENLO_CMOCKA} Threads::Threads m)
  endif()
endforeach()

if(NOT TENLO_NO_EMULATION)
  target_compile_definitions(standin_kernel_test PRIVATE
                             KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu")
  target_include_directories(standin_generated_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(standin_generated_test PRIVATE tenlo)
  target_link_options(standin_generated_test PRIVATE LINKER:--wrap=tl_nvrtc_compile)

  target_include_directories(standin_tensor_core_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(standin_tensor_core_test PRIVATE test_common tenlo)
  tenlo_embed(standin_tensor_core_test ${CMAKE_CURRENT_SOURCE_DIR}/ampere.cu
              ${CMAKE_CURRENT_SOURCE_DIR}/hopper.cu)
endif()
