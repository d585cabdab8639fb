# The tenlo program.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tenlo_cli ${sources})
target_include_directories(tenlo_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_cli PRIVATE tenlo_bench tenlo_tool tenlo m)
set_target_properties(tenlo_cli PROPERTIES
  OUTPUT_NAME tenlo
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON) # for an LLVM outside the loader's folders
