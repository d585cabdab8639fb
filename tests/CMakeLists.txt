find_library(TENLO_CMOCKA cmocka REQUIRED)
add_compile_options(-Wno-error)

# Every tests/*_test.c is a cmocka program; tests/common holds what they share.
file(GLOB common CONFIGURE_DEPENDS common/*.c)
file(GLOB tests CONFIGURE_DEPENDS *_test.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} ${common})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE tenlo ${TENLO_CMOCKA} m)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
