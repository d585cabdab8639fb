# The tenlo program. tenlo-dist shares its messages, options and comparisons.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(tenlo_commands STATIC ${sources})
target_include_directories(tenlo_commands PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_commands PRIVATE tenlo m)

add_executable(tenlo_cli main.c)
target_include_directories(tenlo_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_cli PRIVATE tenlo_bench tenlo_commands tenlo m)
set_target_properties(tenlo_cli PROPERTIES
  OUTPUT_NAME tenlo
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON) # for an LLVM outside the loader's folders
