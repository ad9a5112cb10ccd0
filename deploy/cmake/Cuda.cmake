option(TERND_CUDA "Build the CUDA back end, which needs nvcc" OFF)
set(TERND_CUDA_TARGETS "" CACHE STRING "Compute capabilities, such as 86; empty for all supported")
if(NOT TERND_CUDA)
  return()
endif()

if(DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER $ENV{CUDACXX} CACHE FILEPATH "")
endif()
find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/CudaHostCompiler.cmake)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_ARCHITECTURES 75)  # for CMake's own test of the compiler
enable_language(CUDA)
find_package(CUDAToolkit 12.0 REQUIRED)

set(cuda_targets ${TERND_CUDA_TARGETS})
if(NOT cuda_targets)
  set(cuda_targets 75 80 86 89 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND cuda_targets 120)
  endif()
endif()
list(TRANSFORM cuda_targets PREPEND sm_ OUTPUT_VARIABLE cuda_target_names)
list(JOIN cuda_target_names " " cuda_target_names)

list(TRANSFORM cuda_targets APPEND -real OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
if(NOT TERND_CUDA_TARGETS)
  # The driver compiles this for any later GPU, including those between sm_90 and sm_120.
  list(APPEND CMAKE_CUDA_ARCHITECTURES 90-virtual)
  string(APPEND cuda_target_names " compute_90")
endif()

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # which CMake knows only from 3.25.2
set(nvcc_options --expt-relaxed-constexpr)
# Equal bits for equal requests, as on the CPU: a multiply-add is fused only where it is written so.
list(APPEND nvcc_options -fmad=false -Xcompiler=-ffp-contract=off)
if(TERND_WERROR)
  list(APPEND nvcc_options -Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
