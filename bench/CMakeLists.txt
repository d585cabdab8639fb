# The benchmarks, for tenlo and tenlo-dist to link.
add_library(tenlo_bench OBJECT
  bench.c
  baselines/onednn.c baselines/openblas.c baselines/steps.c
  harness/contest.c harness/data.c harness/library.c harness/load.c harness/peak.c harness/row.c
  harness/suite.c harness/timing.c
  report/charts.c report/html.c report/report.c
  suites/compile.c suites/fused.c suites/gemm.c suites/launch.c suites/workloads.c)
target_include_directories(tenlo_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenlo_bench PRIVATE tenlo_tool tenlo m ${CMAKE_DL_LIBS})

if(TENLO_WITH_CUDA)
  target_sources(tenlo_bench PRIVATE
    baselines/bare.c baselines/cublas.c baselines/cublaslt.c baselines/precision.c harness/gpu.c)
  target_include_directories(tenlo_bench SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
else()
  target_sources(tenlo_bench PRIVATE harness/no_cuda.c)
endif()

if(TENLO_WITH_JANSSON)
  target_sources(tenlo_bench PRIVATE report/json.c)
  target_link_libraries(tenlo_bench PRIVATE tenlo_jansson)
else()
  target_sources(tenlo_bench PRIVATE report/no_json.c)
endif()
