# It reads only the headers and the manual. install_test holds the library's exports to the headers.
find_program(TENLO_PYTHON3 python3)
if(TENLO_PYTHON3)
  add_test(NAME api_test COMMAND ${TENLO_PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/api_test.py)
  set_tests_properties(api_test PROPERTIES ENVIRONMENT CC=${CMAKE_C_COMPILER})
else()
  add_test(NAME api_test COMMAND ${CMAKE_COMMAND} -E echo "skipped: there is no python3")
  set_tests_properties(api_test PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endif()
