# The manual's examples, against the shared library. An example that needs a part which this build
# lacks is skipped by the header that it includes.
find_program(TENLO_PYTHON3 python3)
if(NOT TENLO_PYTHON3)
  add_test(NAME docs_test COMMAND ${CMAKE_COMMAND} -E echo "skipped: there is no python3")
  set_tests_properties(docs_test PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
  return()
endif()

add_executable(docs_show show.c)
target_link_libraries(docs_show PRIVATE tenlo_shared)

set(CUDA_includes ${TENLO_CUDA_INCLUDE})
set(DLPACK_includes ${TENLO_DLPACK_INCLUDE})
set(MPI_includes ${MPI_C_INCLUDE_DIRS})
set(arguments "")
foreach(part IN ITEMS LLVM CUDA DLPACK MPI)
  if(TENLO_WITH_${part})
    list(TRANSFORM ${part}_includes PREPEND --include=)
    list(APPEND arguments ${${part}_includes})
  else()
    list(APPEND arguments --without=${part})
  endif()
endforeach()
add_test(NAME docs_test
  COMMAND ${TENLO_PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/docs_test.py
          "--cc=${CMAKE_C_COMPILER} ${CMAKE_C_FLAGS}" --library=$<TARGET_FILE:tenlo_shared>
          --show=$<TARGET_FILE:docs_show> ${arguments})
