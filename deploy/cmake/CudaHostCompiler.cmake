# Sets CMAKE_CUDA_HOST_COMPILER if nvcc refuses the default GCC, as each does those that are newer
# than itself: Ubuntu 24.04 has nvcc 12.0 and GCC 13.
if(CMAKE_CUDA_HOST_COMPILER OR DEFINED ENV{CUDAHOSTCXX})
  return()
endif()

separate_arguments(probe_flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} ${probe_flags} -E -x cu /dev/null
                OUTPUT_QUIET ERROR_VARIABLE nvcc_complaint)
if(NOT nvcc_complaint MATCHES "gcc versions later than ([0-9]+)")
  return()
endif()
set(newest_gcc ${CMAKE_MATCH_1})

foreach(version RANGE 12 ${newest_gcc})
  list(PREPEND older_compilers g++-${version})
endforeach()
find_program(older_compiler NAMES ${older_compilers} NO_CACHE)
if(NOT older_compiler)
  message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} takes no GCC later than ${newest_gcc}. Install one:\n"
                      "  sudo apt-get install g++-${newest_gcc}\n"
                      "or name it in $CUDAHOSTCXX, and run this again.")
endif()
message(STATUS "nvcc refuses the default GCC, and uses ${older_compiler}")
set(CMAKE_CUDA_HOST_COMPILER ${older_compiler})
