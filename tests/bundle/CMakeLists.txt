# What scripts/gpu-bundle packs; see docs/gpu-testing.md.
tenlo_add_emulated_test(bundle_test ${CMAKE_CURRENT_SOURCE_DIR}/bundle_test.sh ${PROJECT_BINARY_DIR})
if(TENLO_NO_EMULATION)
  return()
endif()

add_executable(prelude_probe prelude_probe.c probes.c)
target_include_directories(prelude_probe PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(prelude_probe SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
target_link_libraries(prelude_probe PRIVATE tenlo)
file(GLOB kernels CONFIGURE_DEPENDS *.cu)
tenlo_embed(prelude_probe ${kernels})

# The emulated tests, and the trials of the DSL, which take any device.
file(GLOB sources CONFIGURE_DEPENDS ../cuda/*_emulated_test.c
     ../random_graph/*_emulated_test.c ../frontend/dsl_*_test.c)
list(TRANSFORM sources REPLACE "^.*/(.*)\\.c$" "\\1" OUTPUT_VARIABLE programs)
list(REMOVE_ITEM programs dsl_error_test cuda_nvtx_emulated_test) # these try nothing on a GPU
list(APPEND programs prelude_probe tenlo_cli tenlo_dist)
add_custom_target(gpu_bundle_programs)
add_dependencies(gpu_bundle_programs standins ${programs})
list(TRANSFORM programs REPLACE ".+" "$<TARGET_FILE:\\0>\n")
string(JOIN "" lines ${programs})
file(GENERATE OUTPUT programs.txt CONTENT "${lines}")
