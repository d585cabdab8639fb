# Ahead-of-time libraries, linked into host.c and run natively, under QEMU or Bochs, or on the
# stand-in GPU.
find_program(TENLO_QEMU_X86_64 qemu-x86_64)
find_program(TENLO_QEMU_AARCH64 qemu-aarch64)
find_program(TENLO_BOCHS bochs)
# Bochs is of no use here without its display for terminals.
find_file(TENLO_BOCHS_TERM libbx_term_gui.so PATH_SUFFIXES bochs/plugins
          PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})

add_library(aot_harness OBJECT harness.c)
target_include_directories(aot_harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(aot_harness PUBLIC tenlo ${TENLO_CMOCKA} m)
target_compile_definitions(aot_harness PUBLIC
  HERE="${CMAKE_CURRENT_SOURCE_DIR}" CC="${CMAKE_C_COMPILER}"
  AARCH64_CC="$<$<BOOL:${TENLO_WITH_AARCH64}>:${TENLO_AARCH64_CC}>"
  QEMU_AARCH64="$<$<BOOL:${TENLO_QEMU_AARCH64}>:${TENLO_QEMU_AARCH64}>"
  QEMU_X86_64="$<$<BOOL:${TENLO_QEMU_X86_64}>:${TENLO_QEMU_X86_64}>"
  BOCHS="$<$<AND:$<BOOL:${TENLO_BOCHS}>,$<BOOL:${TENLO_BOCHS_TERM}>>:${TENLO_BOCHS}>"
  CUDA_INCLUDE="${TENLO_CUDA_INCLUDE}" STANDINS="${PROJECT_BINARY_DIR}/tests/standin")

foreach(name library random target)
  add_executable(aot_${name}_test ${name}_test.c)
  target_link_libraries(aot_${name}_test PRIVATE aot_harness test_common random_graph)
endforeach()
add_test(NAME aot_library_test COMMAND aot_library_test)
set_tests_properties(aot_library_test PROPERTIES SKIP_RETURN_CODE 77)
foreach(machine native baseline aarch64)
  add_test(NAME aot_random_${machine}_test COMMAND aot_random_test ${machine})
  set_tests_properties(aot_random_${machine}_test PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
tenlo_add_emulated_test(aot_random_emulated_test aot_random_test cuda)

target_sources(aot_target_test PRIVATE samples.c)
foreach(arch x86-64-v3+vnni x86-64-v4 x86-64-v4+vnni aarch64 aarch64+dotprod)
  string(MAKE_C_IDENTIFIER aot_target_${arch}_test name)
  add_test(NAME ${name} COMMAND aot_target_test ${arch})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

if(TENLO_WITH_ONNX AND TENLO_WITH_LLVM)
  add_test(NAME cli_aot_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh
                                     $<TARGET_FILE:tenlo_cli> $<TARGET_FILE:write_cases>)
endif()
