cmake_minimum_required(VERSION 3.22)
project(tenlo VERSION 0.1.0 DESCRIPTION "A tensor-expression compiler" LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
option(TENLO_WERROR "Treat warnings as errors, outside tests/" OFF)
if(TENLO_WERROR)
  add_compile_options(-Werror)
endif()

option(TENLO_INSTALL "Add the rules for cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(TENLO_PYTHON "Build the Python extension, as pip does" OFF)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

function(tenlo_add_sources)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
    target_sources(tenlo PRIVATE ${sources})
  endforeach()
endfunction()

add_library(tenlo STATIC)
target_include_directories(tenlo PUBLIC include PRIVATE .)
target_link_libraries(tenlo PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
target_compile_definitions(tenlo PUBLIC
  TENLO_WITH_LLVM=$<BOOL:${TENLO_WITH_LLVM}>
  TENLO_WITH_DLPACK=$<BOOL:${TENLO_WITH_DLPACK}>
  TENLO_WITH_ONNX=$<BOOL:${TENLO_WITH_ONNX}>
  TENLO_WITH_XXHASH=$<BOOL:${TENLO_WITH_XXHASH}>
  TENLO_WITH_NCCL=$<BOOL:${TENLO_WITH_NCCL}>
  TENLO_WITH_CUDA=$<BOOL:${TENLO_WITH_CUDA}>)
# In the order of the pipeline.
tenlo_add_sources(
  support
  ir/core ir/index ir/scalar ir/loop ir/target ir/print ir/verify ir/interpret
  frontend/dsl frontend/composite frontend/notation
  lowering/gradient
  lowering/rules lowering/graph lowering/graph/quantized lowering/analysis lowering/fusion lowering/schedule
  lowering/strategy lowering/strategy/cpu lowering/strategy/gpu
  lowering/loops lowering/loops/cpu lowering/loops/gpu
  lowering/legalize lowering/memory lowering/cublaslt
  codegen/cuda
  runtime runtime/cpu runtime/dist runtime/saved
  driver driver/cache driver/debug driver/schedule driver/selftest driver/tune)

if(TENLO_WITH_LLVM)
  tenlo_add_sources(codegen/llvm)
  target_link_libraries(tenlo PRIVATE tenlo_llvm)
endif()
if(TENLO_WITH_CUDA)
  tenlo_add_sources(runtime/cuda)
  target_include_directories(tenlo SYSTEM PRIVATE ${TENLO_CUDA_INCLUDE})
  get_filename_component(cuda_root ${TENLO_CUDA_INCLUDE} DIRECTORY)
  target_compile_definitions(tenlo PRIVATE TENLO_CUDA_ROOT="${cuda_root}")
endif()
if(TENLO_WITH_NCCL)
  target_include_directories(tenlo SYSTEM PRIVATE ${TENLO_NCCL_INCLUDE})
endif()
if(TENLO_WITH_DLPACK)
  tenlo_add_sources(runtime/dlpack)
  target_include_directories(tenlo SYSTEM PRIVATE ${TENLO_DLPACK_INCLUDE})
endif()
if(TENLO_WITH_XXHASH)
  target_include_directories(tenlo SYSTEM PRIVATE ${TENLO_XXHASH_INCLUDE})
endif()
include(cmake/aot.cmake)
include(cmake/onnx.cmake)
include(cmake/prelude.cmake)

# The same objects. Only what the public headers declare is visible.
add_library(tenlo_shared SHARED $<TARGET_OBJECTS:tenlo>)
target_include_directories(tenlo_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tenlo_shared PRIVATE tenlo)
# It stays loaded after dlclose, since LLVM cannot be loaded twice. The cache knows it by its ID.
target_link_options(tenlo_shared PRIVATE LINKER:-z,nodelete LINKER:--build-id
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(tenlo_shared PROPERTIES
  OUTPUT_NAME tenlo EXPORT_NAME tenlo
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  INSTALL_RPATH_USE_LINK_PATH ON) # for an LLVM outside the loader's folders

add_subdirectory(tool)
add_subdirectory(bench)
add_subdirectory(cli)
if(TENLO_INSTALL OR PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench/dist)
endif()
if(TENLO_PYTHON)
  add_subdirectory(python)
endif()

add_library(tenlo::tenlo ALIAS tenlo_shared)
add_library(tenlo::static ALIAS tenlo)
add_executable(tenlo::cli ALIAS tenlo_cli)
include(cmake/tenlo-aot.cmake)
if(TENLO_INSTALL)
  include(cmake/install.cmake)
endif()

if(TENLO_BUILD_TESTS)
  enable_testing()
  # CTest reads this first, so no test touches the user's cache, or finds what an earlier run left.
  file(CONFIGURE OUTPUT test_environment.cmake @ONLY CONTENT [[
    set(ENV{XDG_CACHE_HOME} "@PROJECT_BINARY_DIR@/test_cache")
    file(REMOVE_RECURSE "$ENV{XDG_CACHE_HOME}")]])
  set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${PROJECT_BINARY_DIR}/test_environment.cmake)
  add_subdirectory(tests)
elseif(PROJECT_IS_TOP_LEVEL)
  # The stand-in GPU needs no test framework, and is of use by hand.
  include(cmake/emulation.cmake)
  add_subdirectory(tests/standin)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
endif()
