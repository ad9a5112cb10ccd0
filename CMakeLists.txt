cmake_minimum_required(VERSION 3.25)
project(ternd VERSION 0.1.0 LANGUAGES CXX)

option(TERND_BUILD_TESTS "Build the tests and kernel benchmarks" OFF)

include(deploy/cmake/Compiler.cmake)
include(deploy/cmake/Cuda.cmake)
include(deploy/cmake/Units.cmake)
if(WIN32)
  include(deploy/windows/Windows.cmake)
else()
  include(deploy/cmake/Libraries.cmake)
endif()

add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(server)

if(NOT WIN32)
  include(deploy/cmake/Packaging.cmake)
endif()

if(TERND_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
