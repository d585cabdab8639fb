# tenlo as a guest in another program: what the host supplies, and what goes wrong there.
add_library(host_common OBJECT common.c)
target_include_directories(host_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(host_common PUBLIC tenlo)

# add_host_test(NAME [EMULATED]) builds NAME_test.c, which EMULATED runs on the stand-in GPU too.
function(add_host_test name)
  set(program host_${name}_test)
  add_executable(${program} ${name}_test.c)
  target_link_libraries(${program} PRIVATE host_common test_common ${TENLO_CMOCKA} m)
  add_test(NAME ${program} COMMAND ${program})
  if(ARGN)
    tenlo_add_emulated_test(host_${name}_emulated_test env TENLO_TEST_DEVICE=cuda $<TARGET_FILE:${program}>)
  endif()
endfunction()

function(add_skipped_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${reason}' && exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_host_test(services EMULATED)
add_host_test(strides EMULATED)
add_host_test(index EMULATED)
add_host_test(limits)
add_host_test(names)
add_host_test(process)

# It starts among models that write_cases makes.
add_executable(host_no_memory_test no_memory_test.c)
target_link_libraries(host_no_memory_test PRIVATE host_common test_common ${TENLO_CMOCKA} m)
set(sweep ${CMAKE_CURRENT_SOURCE_DIR}/among_models.sh $<TARGET_FILE:host_no_memory_test> $<TARGET_FILE:write_cases>)
add_test(NAME host_no_memory_test COMMAND ${sweep})
tenlo_add_emulated_test(host_no_memory_emulated_test env TENLO_TEST_DEVICE=cuda ${sweep})

if(TENLO_WITH_ONNX)
  set(bad_indices ${CMAKE_CURRENT_SOURCE_DIR}/onnx_index_test.sh $<TARGET_FILE:tenlo_cli> $<TARGET_FILE:write_cases>)
  add_test(NAME host_onnx_index_test COMMAND ${bad_indices} $<IF:$<BOOL:${TENLO_WITH_LLVM}>,cpu,ref>)
  tenlo_add_emulated_test(host_onnx_index_emulated_test ${bad_indices} cuda)
endif()

# What the "threads" preset builds and runs.
add_custom_target(threaded_tests DEPENDS host_process_test host_services_test)
set_tests_properties(host_process_test host_services_test PROPERTIES LABELS threaded)

if(TENLO_WITH_DLPACK)
  add_host_test(dlpack EMULATED)
  target_include_directories(host_dlpack_test SYSTEM PRIVATE ${TENLO_DLPACK_INCLUDE})
else()
  add_skipped_test(host_dlpack_test "TENLO_WITH_DLPACK is off")
endif()

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_executable(host_cxx_test cxx_test.cc)
  set_target_properties(host_cxx_test PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF LINKER_LANGUAGE C)
  target_compile_options(host_cxx_test PRIVATE -Werror -fno-exceptions)
  target_link_libraries(host_cxx_test PRIVATE tenlo)
  add_test(NAME host_cxx_test COMMAND host_cxx_test)
else()
  add_skipped_test(host_cxx_test "there is no C++ compiler")
endif()
