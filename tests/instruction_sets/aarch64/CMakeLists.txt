# The kernels and their tests alone, for a cross compiler: they need no library but its own.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(ternd_aarch64 LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
include(${PROJECT_SOURCE_DIR}/deploy/cmake/Compiler.cmake)
include(${PROJECT_SOURCE_DIR}/deploy/cmake/Units.cmake)
set(TERND_VULKAN OFF CACHE STRING "")
enable_testing()
add_subdirectory(${PROJECT_SOURCE_DIR}/kernels kernels)
add_subdirectory(.. instruction_sets)

set(GOOGLETEST_SOURCES /usr/src/googletest CACHE PATH "A copy of GoogleTest's sources")
set(gtest ${GOOGLETEST_SOURCES}/googletest)
set(gmock ${GOOGLETEST_SOURCES}/googlemock)
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/kernels/*.cpp)
add_executable(kernels_tests ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc
                             ${gmock}/src/gmock-all.cc)
ternd_add_sources(kernels_tests ${sources})
target_include_directories(kernels_tests SYSTEM PRIVATE
                           ${gtest} ${gtest}/include ${gmock} ${gmock}/include)
target_compile_options(kernels_tests PRIVATE -O0)
target_link_libraries(kernels_tests PRIVATE ternd_kernels)
