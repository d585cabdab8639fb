# Tests that run on the stand-in GPU of tests/standin.

# Not clang++, whose sanitizer misses a misaligned copy of a vector.
find_program(TENLO_STANDIN_CXX g++ DOC "Compiles kernels for the stand-in GPU")
if(TENLO_WITH_CUDA)
  find_file(TENLO_REAL_NVRTC libnvrtc.so.13 HINTS ${TENLO_CUDA_INCLUDE}/..
            PATH_SUFFIXES lib64 lib lib/x86_64-linux-gnu)
endif()

# Why the stand-ins cannot be built, or else empty.
if(NOT TENLO_WITH_CUDA)
  set(TENLO_NO_EMULATION "this build has no CUDA toolkit (TENLO_WITH_CUDA is off)")
elseif(NOT TENLO_REAL_NVRTC)
  set(TENLO_NO_EMULATION "the CUDA toolkit has no libnvrtc.so.13")
elseif(NOT TENLO_STANDIN_CXX)
  set(TENLO_NO_EMULATION "the stand-in GPU needs g++")
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(TENLO_NO_EMULATION "the stand-in GPU needs an x86-64 host")
else()
  set(TENLO_NO_EMULATION "")
endif()

# tenlo_add_emulated_test(NAME COMMAND [ARGUMENT...])
function(tenlo_add_emulated_test name)
  if(TENLO_NO_EMULATION)
    add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${TENLO_NO_EMULATION}' && exit 77")
  else()
    add_test(NAME ${name} COMMAND ${ARGN})
  endif()
  set_tests_properties(${name} PROPERTIES LABELS emulated SKIP_RETURN_CODE 77
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/tests/standin)
endfunction()
