find_library(TENLO_CMOCKA cmocka REQUIRED)
add_compile_options(-Wno-error)

include(${PROJECT_SOURCE_DIR}/cmake/emulation.cmake)

# Every tests/*_test.c is a cmocka program; tests/common holds what they share.
# Those named *_emulated_test.c run on the stand-in GPU.
file(GLOB common CONFIGURE_DEPENDS common/*.c)
file(GLOB tests CONFIGURE_DEPENDS *_test.c)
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
  add_executable(${name} ${source} ${common})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE tenlo ${TENLO_CMOCKA} m)
  if(emulated)
    target_include_directories(${name} SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
    add_dependencies(${name} standins)
  endif()
endforeach()

add_subdirectory(standin)

add_test(NAME check_includes_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_includes_test.sh)
