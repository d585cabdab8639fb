# Files that each release wrote, in a folder named after it.
if(TENLO_WITH_ONNX AND TENLO_WITH_LLVM AND TENLO_WITH_XXHASH)
  foreach(release 0.1.0)
    add_test(NAME stored_by_${release}_test
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stored_test.sh $<TARGET_FILE:tenlo_cli>
                     $<TARGET_FILE:write_cases> ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  endforeach()
endif()
