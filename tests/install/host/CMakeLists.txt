# A project that uses tenlo: installed, or fetched from TENLO_URL.
cmake_minimum_required(VERSION 3.22)
project(host C CXX)
enable_testing()

if(TENLO_URL)
  include(FetchContent)
  FetchContent_Declare(tenlo GIT_REPOSITORY ${TENLO_URL} GIT_TAG main)
  FetchContent_MakeAvailable(tenlo)
else()
  find_package(tenlo 0.1 REQUIRED)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON) # so that warnings in the headers count
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

foreach(language c cpp)
  foreach(library tenlo static)
    add_executable(${language}_${library} host.${language})
    target_link_libraries(${language}_${library} PRIVATE tenlo::${library})
    add_test(NAME ${language}_${library} COMMAND ${language}_${library})
  endforeach()
endforeach()
add_test(NAME cli COMMAND tenlo::cli --version)
