# A host that is a shared library, as a plug-in or a Python module is.
add_library(plugin SHARED plugin.c)
target_link_libraries(plugin PRIVATE tenlo)

add_executable(plugin_test plugin_test.c)
target_link_libraries(plugin_test PRIVATE plugin ${TENLO_CMOCKA})
add_test(NAME plugin_test COMMAND plugin_test)
