# This folder also builds alone, with no library: `cmake -S kernels -B build/kernels`.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(ternd_kernels LANGUAGES CXX)
  set(TERND_CUDA ON CACHE BOOL "")
  set(TERND_VULKAN OFF CACHE STRING "")
  set(TERND_VNNI_KERNELS OFF CACHE BOOL "")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH PROJECT_SOURCE_DIR)
  include(../deploy/cmake/Compiler.cmake)
  include(../deploy/cmake/Cuda.cmake)
  include(../deploy/cmake/Units.cmake)
endif()

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp reference/*.cpp cpu/*.cpp gpu/*.cpp checks/*.cpp)
add_library(ternd_kernels STATIC os/${TERND_SYSTEM}.cpp)
# A test replaces instruction_sets.cpp when it links, and the last two have names that others use.
ternd_add_sources(ternd_kernels ${sources}
  ALONE cpu/kernel_choice.cpp cpu/instruction_sets.cpp checks/attention_checks.cpp
        checks/cpu_kernels.cpp)
target_include_directories(ternd_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(ternd_kernels PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(ternd_kernels PRIVATE ${hot_loop_options})

include(cpu/InstructionSets.cmake)

add_subdirectory(cuda)
add_subdirectory(vulkan)
add_subdirectory(sycl)

# A program names this, and after it one of the CUDA back ends: real, absent or emulated.
add_library(ternd_drivers STATIC drivers/drivers.cpp cuda/cuda_driver.cpp)
target_link_libraries(ternd_drivers PUBLIC ternd_kernels ternd_vulkan ternd_sycl)

add_executable(check_gpu checks/program/main.cpp)
target_link_libraries(check_gpu PRIVATE ternd_drivers ternd_cuda)
