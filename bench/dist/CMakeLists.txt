# The tenlo-dist program.
add_executable(tenlo_dist check.c layer.c main.c model.c options.c ranks.c report.c vendor.c)
target_include_directories(tenlo_dist PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_dist PRIVATE tenlo_bench tenlo_tool tenlo m)
target_compile_definitions(tenlo_dist PRIVATE
  TENLO_WITH_MPI=$<BOOL:${TENLO_WITH_MPI}>
  TENLO_WITH_JANSSON=$<BOOL:${TENLO_WITH_JANSSON}>)
if(TENLO_WITH_MPI)
  target_link_libraries(tenlo_dist PRIVATE MPI::MPI_C)
endif()
if(TENLO_WITH_JANSSON)
  target_link_libraries(tenlo_dist PRIVATE tenlo_jansson)
endif()
set_target_properties(tenlo_dist PROPERTIES
  OUTPUT_NAME tenlo-dist
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON) # for an LLVM or an MPI outside the loader's folders
