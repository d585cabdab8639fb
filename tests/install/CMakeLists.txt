# The installed package, from outside the checkout. scripts/check-packages has the slow ways.
if(TENLO_INSTALL)
  if(TENLO_WITH_LLVM AND TENLO_WITH_ONNX)
    set(writer $<TARGET_FILE:write_cases>)
  endif()
  add_test(NAME install_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh
                                     ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${writer})
  # A sanitized library needs a sanitized host.
  string(REPLACE clang clang++ cxx ${CMAKE_C_COMPILER})
  if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
    set(cxx g++)
  endif()
  set_tests_properties(install_test PROPERTIES ENVIRONMENT
    "CC=${CMAKE_C_COMPILER};CXX=${cxx};CFLAGS=${CMAKE_C_FLAGS};CXXFLAGS=${CMAKE_C_FLAGS}")
endif()
