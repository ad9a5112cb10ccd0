# This folder also builds alone, with no library: `cmake -S kernels -B build/kernels`.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(ternd_kernels LANGUAGES CXX)
  set(TERND_CUDA ON CACHE BOOL "")
  set(TERND_VULKAN OFF CACHE STRING "")
  set(TERND_VNNI_KERNELS OFF CACHE BOOL "")
  include(../deploy/cmake/Compiler.cmake)
  include(../deploy/cmake/Cuda.cmake)
endif()

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp reference/*.cpp cpu/*.cpp gpu/*.cpp checks/*.cpp)
add_library(ternd_kernels STATIC ${sources} os/linux.cpp)
target_include_directories(ternd_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(ternd_kernels PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(ternd_kernels PRIVATE ${hot_loop_options})

include(cpu/InstructionSets.cmake)

add_subdirectory(cuda)
add_subdirectory(vulkan)

# A program names this, and after it one of the CUDA back ends: real, absent or emulated.
add_library(ternd_drivers STATIC drivers/drivers.cpp cuda/cuda_driver.cpp)
target_link_libraries(ternd_drivers PUBLIC ternd_kernels ternd_vulkan)

add_executable(check_gpu checks/program/main.cpp)
target_link_libraries(check_gpu PRIVATE ternd_drivers ternd_cuda)
