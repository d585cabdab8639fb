# `tenlo bench`, judged by the rows of its JSON.
if(NOT TENLO_WITH_JANSSON)
  add_test(NAME bench_test COMMAND sh -c "echo 'skipped: TENLO_WITH_JANSSON is off' && exit 77")
  set_tests_properties(bench_test PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_library(faulty_blas MODULE faulty_blas.c)

add_library(bench_rows STATIC rows.c)
target_include_directories(bench_rows PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_rows PUBLIC tenlo_jansson ${TENLO_CMOCKA} m ${CMAKE_DL_LIBS})
target_compile_definitions(bench_rows PUBLIC
  TENLO_WITH_LLVM=$<BOOL:${TENLO_WITH_LLVM}>
  TENLO_PROGRAM="$<TARGET_FILE:tenlo_cli>"
  FAULTY_BLAS="$<TARGET_FILE:faulty_blas>")

foreach(name gemm_test model_test emulated_test)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE bench_rows)
  add_dependencies(bench_${name} tenlo_cli faulty_blas)
endforeach()

add_test(NAME bench_gemm_test COMMAND bench_gemm_test)
tenlo_add_emulated_test(bench_emulated_test bench_emulated_test)
if(TENLO_WITH_ONNX)
  add_test(NAME bench_model_test COMMAND sh -c [[rm -rf cases && "$1" cases <"$2" && exec "$3"]] sh
           $<TARGET_FILE:write_cases> ${CMAKE_CURRENT_SOURCE_DIR}/cases.txt
           $<TARGET_FILE:bench_model_test>)
endif()
