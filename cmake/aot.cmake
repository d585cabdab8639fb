# The runtime that ahead-of-time libraries carry, built once for each kind of machine and embedded
# in tenlo. It runs elsewhere, so it takes none of this build's own flags.
set(prebuilt ${PROJECT_BINARY_DIR}/prebuilt)

# tenlo_prebuild(VARIANT WANTED COMPILER [CUDA] [FLAGS FLAG...])
function(tenlo_prebuild variant wanted compiler)
  cmake_parse_arguments(PARSE_ARGV 3 arg CUDA "" FLAGS)
  set(runtime ${prebuilt}/${variant}_runtime.o)
  set(entries ${prebuilt}/${variant}_entries.o)
  set_property(SOURCE driver/aot/prebuilt.c APPEND PROPERTY OBJECT_DEPENDS ${runtime} ${entries})
  file(MAKE_DIRECTORY ${prebuilt}/${variant})
  if(NOT wanted)
    add_custom_command(OUTPUT ${runtime} ${entries} COMMAND ${CMAKE_COMMAND} -E rm -f ${runtime} ${entries}
                       COMMAND ${CMAKE_COMMAND} -E touch ${runtime} ${entries} VERBATIM)
    return()
  endif()

  set(patterns support/*.c runtime/*.c runtime/cpu/*.c runtime/dist/*.c runtime/aot/*.c)
  if(arg_CUDA)
    list(APPEND patterns runtime/cuda/*.c)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  set(objects "")
  foreach(source IN LISTS sources)
    if(source STREQUAL runtime/aot/entries.c)
      set(object ${entries})
      set(sections "")
    else()
      string(MAKE_C_IDENTIFIER ${source} stem)
      set(object ${prebuilt}/${variant}/${stem}.o)
      set(sections -ffunction-sections -fdata-sections)
      list(APPEND objects ${object})
    endif()
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${compiler} -std=c11 -O2 -fPIC -fvisibility=hidden
              -fno-asynchronous-unwind-tables ${sections}
              -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -D_GNU_SOURCE
              -DTENLO_WITH_LLVM=1 -DTENLO_WITH_CUDA=$<BOOL:${arg_CUDA}> ${arg_FLAGS}
              -MD -MF ${object}.d -MQ ${object} -c ${PROJECT_SOURCE_DIR}/${source} -o ${object})
  endforeach()
  set(script ${PROJECT_SOURCE_DIR}/runtime/aot/runtime.ld)
  add_custom_command(OUTPUT ${runtime} DEPENDS ${objects} ${script} VERBATIM
    COMMAND ${compiler} -r -nostdlib -Wl,--gc-sections,--discard-locals,--build-id=none
            -Wl,--undefined=tl_aot_load -T ${script} ${objects} -o ${runtime})
endfunction()

tenlo_prebuild(native ${TENLO_WITH_LLVM} ${CMAKE_C_COMPILER})
tenlo_prebuild(cuda ${TENLO_WITH_CUDA} ${CMAKE_C_COMPILER} CUDA
               FLAGS -isystem ${TENLO_CUDA_INCLUDE} -DTENLO_CUDA_ROOT="${cuda_root}")
# Outlined atomics would need the C compiler's library.
tenlo_prebuild(aarch64 ${TENLO_WITH_AARCH64} ${TENLO_AARCH64_CC} FLAGS -mno-outline-atomics)

tenlo_add_sources(driver/aot)
set_property(SOURCE driver/aot/prebuilt.c PROPERTY COMPILE_DEFINITIONS TENLO_PREBUILT="${prebuilt}")
set_property(SOURCE driver/aot/prebuilt.c PROPERTY COMPILE_OPTIONS -fno-lto)
