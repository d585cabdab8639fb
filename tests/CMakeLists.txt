find_library(TENLO_CMOCKA cmocka REQUIRED)
add_compile_options(-Wno-error)

include(${PROJECT_SOURCE_DIR}/cmake/emulation.cmake)

# Every *_test.c of these subjects is a cmocka program; tests/common holds what they share.
# Those named *_emulated_test.c run on the stand-in GPU.
file(GLOB common CONFIGURE_DEPENDS common/*.c)
add_library(test_common OBJECT ${common})
target_include_directories(test_common PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_common PRIVATE tenlo)
set_source_files_properties(common/sass.c PROPERTIES COMPILE_DEFINITIONS
  CUDA_TOOLS_PATH="${PROJECT_SOURCE_DIR}/build/nvdisasm/nvidia/cu13/bin:${cuda_root}/bin")
set(subjects frontend ir lowering cuda runtime driver random_graph)
list(TRANSFORM subjects APPEND /*_test.c)
file(GLOB tests CONFIGURE_DEPENDS ${subjects})
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  string(REGEX MATCH "_emulated_test$" emulated ${name})
  if(emulated)
    tenlo_add_emulated_test(${name} ${name})
    if(TENLO_NO_EMULATION)
      continue()
    endif()
  else()
    add_test(NAME ${name} COMMAND ${name})
  endif()
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE test_common tenlo ${TENLO_CMOCKA} m)
  if(emulated)
    target_include_directories(${name} SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
    add_dependencies(${name} standins)
  endif()
endforeach()

foreach(name IN ITEMS dsl_attention attention_spelling debug factor in_place pieces quantized results
                      saved symbolic)
  tenlo_add_emulated_test(${name}_emulated_test
                          env TENLO_TEST_DEVICE=cuda $<TARGET_FILE:${name}_test>)
endforeach()
# Each sort is dozens of kernels, which the stand-in is slow to compile.
tenlo_add_emulated_test(order_emulated_test
                        env TENLO_TEST_DEVICE=cuda TENLO_SEEDS=3:3 $<TARGET_FILE:order_test>)
tenlo_add_emulated_test(random_quantized_emulated_test
                        env TENLO_TEST_DEVICE=cuda TENLO_SEEDS=0:2 $<TARGET_FILE:random_quantized_test>)
tenlo_add_emulated_test(control_emulated_test
                        env TENLO_TEST_DEVICE=cuda TENLO_SEEDS=0:1 $<TARGET_FILE:control_test>)
tenlo_add_emulated_test(stencil_emulated_test
                        env TENLO_TEST_DEVICE=cuda TENLO_SEEDS=0:8 $<TARGET_FILE:stencil_test>)
tenlo_add_emulated_test(gradient_emulated_test env TENLO_TEST_DEVICE=cuda TENLO_SEEDS=1:1
                        $<TARGET_FILE:gradient_test> symbolic_sizes)
target_link_options(cache_test PRIVATE LINKER:--wrap=write) # to fill the disk

file(GLOB generator CONFIGURE_DEPENDS random_graph/*.c)
list(FILTER generator EXCLUDE REGEX "_test\\.c$")
add_library(random_graph OBJECT ${generator})
target_include_directories(random_graph PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(random_graph PRIVATE tenlo)
foreach(name IN ITEMS random_graph_test random_graph_emulated_test random_library_emulated_test
                      random_schedule_test random_schedule_emulated_test)
  if(TARGET ${name})
    target_link_libraries(${name} PRIVATE random_graph)
  endif()
endforeach()

if(NOT TENLO_NO_EMULATION)
  add_library(cuda_host OBJECT cuda/crop.c cuda/host.c)
  target_include_directories(cuda_host PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(cuda_host SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
  target_link_libraries(cuda_host PRIVATE tenlo)
  foreach(part IN ITEMS host graph maps nccl nvtx probe)
    target_link_libraries(cuda_${part}_emulated_test PRIVATE cuda_host)
  endforeach()
  if(TENLO_WITH_NCCL)
    target_include_directories(cuda_nccl_emulated_test SYSTEM PRIVATE ${TENLO_NCCL_INCLUDE})
  endif()
endif()

add_subdirectory(aot)
add_subdirectory(api)
add_subdirectory(bench)
add_subdirectory(dist)
add_subdirectory(docs)
add_subdirectory(fuzz)
add_subdirectory(host)
add_subdirectory(bundle)
add_subdirectory(install)
add_subdirectory(llama)
add_subdirectory(onnx)
add_subdirectory(plugin)
add_subdirectory(released)
add_subdirectory(standin)

add_test(NAME cli_notation_test
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/frontend/notation_cli_test.sh $<TARGET_FILE:tenlo_cli>
                 $<IF:$<BOOL:${TENLO_WITH_LLVM}>,cpu,ref>)
add_test(NAME check_includes_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_includes_test.sh)
