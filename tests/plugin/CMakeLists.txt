# A host that is a shared library, as a plug-in or a Python module is.
add_library(plugin SHARED plugin.c)
target_link_libraries(plugin PRIVATE tenlo)

add_executable(plugin_test plugin_test.c)
add_dependencies(plugin_test plugin)
target_compile_definitions(plugin_test PRIVATE PLUGIN="$<TARGET_FILE:plugin>")
target_link_libraries(plugin_test PRIVATE ${TENLO_CMOCKA} ${CMAKE_DL_LIBS})
add_test(NAME plugin_test COMMAND plugin_test)
