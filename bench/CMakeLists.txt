# The `tenlo bench` command, for the executable to link.
add_library(tenlo_bench OBJECT
  bare.c bench.c blas.c charts.c compile.c cublas.c gemm.c html.c launch.c load.c model.c onednn.c openblas.c
  peak.c product.c profile.c report.c row.c suite.c timing.c)
target_include_directories(tenlo_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_bench PRIVATE tenlo m ${CMAKE_DL_LIBS})

if(TENLO_WITH_JANSSON)
  target_sources(tenlo_bench PRIVATE json.c)
  target_link_libraries(tenlo_bench PRIVATE tenlo_jansson)
else()
  target_sources(tenlo_bench PRIVATE no_json.c)
endif()
