# examples/llama, on small models that the test writes.
find_program(TENLO_PYTHON3 python3)
if(TENLO_PYTHON3 AND TENLO_WITH_PCRE2 AND TENLO_WITH_LLVM)
  add_test(NAME example_llama
    COMMAND ${TENLO_PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/llama_test.py $<TARGET_FILE:llama>)
else()
  add_test(NAME example_llama
    COMMAND ${CMAKE_COMMAND} -E echo "skipped: it needs python3, PCRE2 and LLVM")
  set_tests_properties(example_llama PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endif()
