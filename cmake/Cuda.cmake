option(TERND_CUDA "Build the CUDA back end, which needs nvcc" OFF)
set(TERND_CUDA_TARGETS "" CACHE STRING "Compute capabilities, such as 86; empty for all supported")
if(NOT TERND_CUDA)
  return()
endif()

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

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

# CMake 3.25.1 does not know that nvcc has C++20.
set(nvcc_options -std=c++20 --expt-relaxed-constexpr)
# Equal bits for equal requests, as on the CPU: a multiply-add is fused only where it is written so.
list(APPEND nvcc_options -fmad=false -Xcompiler=-ffp-contract=off)
if(TERND_WERROR)
  list(APPEND nvcc_options -Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
