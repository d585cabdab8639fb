cmake_minimum_required(VERSION 3.22)
project(tenlo VERSION 0.1.0 LANGUAGES C)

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
  TENLO_WITH_ONNX=$<BOOL:${TENLO_WITH_ONNX}>
  TENLO_WITH_CUDA=$<BOOL:${TENLO_WITH_CUDA}>)
tenlo_add_sources(support ir frontend lowering lowering/rules lowering/schedule lowering/strategy
                  codegen/cuda runtime driver)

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
include(cmake/onnx.cmake)

add_subdirectory(bench)
add_subdirectory(cli)

if(TENLO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(PROJECT_IS_TOP_LEVEL)
  # The stand-in GPU needs no test framework, and is of use by hand.
  include(cmake/emulation.cmake)
  add_subdirectory(tests/standin)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
endif()
