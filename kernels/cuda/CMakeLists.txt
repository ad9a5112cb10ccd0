add_library(ternd_cuda_absent STATIC absent/absent.cpp)
target_link_libraries(ternd_cuda_absent PUBLIC ternd_kernels)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "/(absent/absent|cuda_driver)\\.cpp$")
# The tests compile them again, for their emulator.
set_target_properties(ternd_kernels PROPERTIES TERND_CUDA_SOURCES "${sources}")

if(NOT TERND_CUDA)
  add_library(ternd_cuda ALIAS ternd_cuda_absent)
  return()
endif()

add_library(ternd_cuda STATIC ${sources})
target_link_libraries(ternd_cuda PUBLIC ternd_kernels PRIVATE CUDA::cudart_static)
set_target_properties(ternd_cuda PROPERTIES OPTIMIZE_DEPENDENCIES ON)
target_compile_definitions(ternd_cuda PRIVATE TERND_CUDA_TARGETS="${cuda_target_names}")
