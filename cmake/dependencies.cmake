# tenlo_option(NAME HELP NEEDS CONDITION...): each optional dependency is on when it is found.
function(tenlo_option name help needs)
  set(found OFF)
  if(${ARGN})
    set(found ON)
  endif()
  option(${name} "${help}" ${found})
  if(${name} AND NOT found)
    message(FATAL_ERROR "${name} is on, but it needs ${needs}")
  endif()
endfunction()

find_package(Threads REQUIRED)

find_program(TENLO_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22)
tenlo_option(TENLO_WITH_LLVM "Generate CPU code with LLVM" "LLVM 19 to 22 (Debian: llvm-19-dev)"
             TENLO_LLVM_CONFIG)
if(TENLO_WITH_LLVM)
  foreach(query includedir libfiles targets-built version)
    execute_process(COMMAND ${TENLO_LLVM_CONFIG} --${query} OUTPUT_VARIABLE llvm_${query}
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  # Past Debian's links, so that a program needs no run path and its package finds the dependency.
  file(REAL_PATH ${llvm_libfiles} llvm_library)
  if(NOT EXISTS ${llvm_library})
    message(FATAL_ERROR "${TENLO_LLVM_CONFIG} names no shared libLLVM")
  endif()
  add_library(tenlo_llvm INTERFACE IMPORTED)
  target_include_directories(tenlo_llvm INTERFACE ${llvm_includedir})
  target_link_libraries(tenlo_llvm INTERFACE ${llvm_library})
  if(llvm_targets-built MATCHES AArch64)
    set_source_files_properties(codegen/llvm/jit.c PROPERTIES
                                COMPILE_DEFINITIONS TENLO_LLVM_HAS_AARCH64)
  endif()
endif()

# It builds the runtime for such libraries, once. Debian's comes without a C library.
find_program(TENLO_AARCH64_CC aarch64-linux-gnu-gcc)
set(aarch64_probe 1)
if(TENLO_AARCH64_CC)
  execute_process(COMMAND ${TENLO_AARCH64_CC} -fsyntax-only -include pthread.h -x c /dev/null
                  RESULT_VARIABLE aarch64_probe ERROR_QUIET)
endif()
tenlo_option(TENLO_WITH_AARCH64 "Make ahead-of-time libraries for AArch64"
             "LLVM, and a cross compiler (Debian: gcc-aarch64-linux-gnu and libc6-dev-arm64-cross)"
             llvm_targets-built MATCHES AArch64 AND aarch64_probe EQUAL 0)

# Only the headers are needed: the driver, NVRTC and cuBLASLt are loaded at run time.
find_path(TENLO_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
tenlo_option(TENLO_WITH_CUDA "Compile and run CUDA programs" "the CUDA toolkit, with cuBLAS"
             TENLO_CUDA_INCLUDE AND EXISTS ${TENLO_CUDA_INCLUDE}/cublasLt.h)

# The same goes for NCCL.
find_path(TENLO_NCCL_INCLUDE nccl.h HINTS ${TENLO_CUDA_INCLUDE} ENV NCCL_HOME PATH_SUFFIXES include)
if(TENLO_NCCL_INCLUDE)
  file(STRINGS ${TENLO_NCCL_INCLUDE}/nccl.h nccl_has_collnet REGEX collnetEnable)
endif()
tenlo_option(TENLO_WITH_NCCL "Run collectives on GPUs" "CUDA, and the header of NCCL 2.27 or later"
             TENLO_WITH_CUDA AND nccl_has_collnet)

# Only tenlo-dist, an example and their tests link MPI. A build without LLVM is for machines that
# have no other packages, so there it has to be asked for.
find_package(MPI QUIET COMPONENTS C)
if(NOT TENLO_WITH_LLVM)
  option(TENLO_WITH_MPI "Let tenlo-dist run on several ranks" OFF)
endif()
tenlo_option(TENLO_WITH_MPI "Let tenlo-dist run on several ranks"
             "MPI (Debian: libopenmpi-dev and openmpi-bin)" MPI_C_FOUND)

# Programs take the static library, so that they need no package of protobuf's at run time. It is
# not position-independent, so a host that is a shared library takes the shared one.
find_library(TENLO_PROTOBUF_C NAMES libprotobuf-c.a protobuf-c NAMES_PER_DIR)
find_library(TENLO_PROTOBUF_C_SHARED protobuf-c)
find_path(TENLO_PROTOBUF_C_INCLUDE protobuf-c/protobuf-c.h)
find_program(TENLO_PROTOC_C protoc-c)
tenlo_option(TENLO_WITH_ONNX "Read ONNX models"
             "protobuf-c (Debian: libprotobuf-c-dev and protobuf-c-compiler)"
             TENLO_PROTOBUF_C AND TENLO_PROTOBUF_C_INCLUDE AND TENLO_PROTOC_C)

find_path(TENLO_DLPACK_INCLUDE dlpack/dlpack.h)
tenlo_option(TENLO_WITH_DLPACK "Run programs on DLPack tensors"
             "DLPack's header (Debian: libdlpack-dev)" TENLO_DLPACK_INCLUDE)

# Only the tokenizer of examples/llama links it.
find_library(TENLO_PCRE2 pcre2-8)
find_path(TENLO_PCRE2_INCLUDE pcre2.h)
tenlo_option(TENLO_WITH_PCRE2 "Build the example that runs language models"
             "PCRE2 (Debian: libpcre2-dev)" TENLO_PCRE2 AND TENLO_PCRE2_INCLUDE)

# Static where possible, so that the executable runs on a machine without it.
find_library(TENLO_JANSSON NAMES libjansson.a jansson NAMES_PER_DIR)
find_path(TENLO_JANSSON_INCLUDE jansson.h)
tenlo_option(TENLO_WITH_JANSSON "Write the results of benchmarks as JSON"
             "Jansson (Debian: libjansson-dev)"
             TENLO_JANSSON AND TENLO_JANSSON_INCLUDE)
if(TENLO_WITH_JANSSON)
  add_library(tenlo_jansson INTERFACE IMPORTED)
  target_include_directories(tenlo_jansson INTERFACE ${TENLO_JANSSON_INCLUDE})
  target_link_libraries(tenlo_jansson INTERFACE ${TENLO_JANSSON})
endif()

# Only the header is needed.
find_path(TENLO_XXHASH_INCLUDE xxhash.h)
tenlo_option(TENLO_WITH_XXHASH "Keep compiled programs in a cache" "xxHash (Debian: libxxhash-dev)"
             TENLO_XXHASH_INCLUDE)

find_library(TENLO_CMOCKA cmocka)
tenlo_option(TENLO_BUILD_TESTS "Build the tests"
             "cmocka (Debian: libcmocka-dev), and tenlo as the top-level project"
             TENLO_CMOCKA AND PROJECT_IS_TOP_LEVEL)
