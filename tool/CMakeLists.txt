# What the programs tenlo and tenlo-dist and their benchmarks share.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tenlo_tool STATIC ${sources})
target_include_directories(tenlo_tool PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_tool PRIVATE tenlo m)
