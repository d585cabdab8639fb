# The `tenlo bench` command, for the executable to link.
add_library(tenlo_bench OBJECT
  bench.c blas.c charts.c compile.c contest.c data.c fused.c gemm.c html.c launch.c load.c model.c
  onednn.c openblas.c peak.c profile.c report.c row.c steps.c suite.c timing.c workloads.c)
target_include_directories(tenlo_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_bench PRIVATE tenlo m ${CMAKE_DL_LIBS})

if(TENLO_WITH_CUDA)
  target_sources(tenlo_bench PRIVATE bare.c cublas.c cublaslt.c gpu.c)
  target_include_directories(tenlo_bench SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
else()
  target_sources(tenlo_bench PRIVATE no_cuda.c)
endif()

if(TENLO_WITH_JANSSON)
  target_sources(tenlo_bench PRIVATE json.c)
  target_link_libraries(tenlo_bench PRIVATE tenlo_jansson)
else()
  target_sources(tenlo_bench PRIVATE no_json.c)
endif()
