# Files that each release wrote, in a folder named after it.
if(TENLO_WITH_ONNX AND TENLO_WITH_LLVM AND TENLO_WITH_XXHASH)
  foreach(release 0.1.0)
    add_test(NAME stored_by_${release}_test
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stored_test.sh $<TARGET_FILE:tenlo_cli>
                     $<TARGET_FILE:write_cases> ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  endforeach()
endif()

# Programs in each format that a release has saved.
if(TENLO_WITH_ONNX AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(format 1)
    add_test(NAME saved_in_format_${format}_test
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/saved_test.sh $<TARGET_FILE:tenlo_cli>
                     $<TARGET_FILE:write_cases> ${CMAKE_CURRENT_SOURCE_DIR}/saved/${format})
  endforeach()
endif()
