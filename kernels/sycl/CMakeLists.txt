option(TERND_SYCL "Build the SYCL back end, which needs Intel's icpx" OFF)

add_library(ternd_sycl STATIC sycl_driver.cpp)
target_link_libraries(ternd_sycl PUBLIC ternd_kernels)
if(NOT TERND_SYCL)
  return()
endif()

find_program(ICPX_PROGRAM icpx HINTS ${PROJECT_SOURCE_DIR}/build/dpcpp/bin
             PATHS /opt/intel/oneapi/compiler/latest/bin)
if(NOT ICPX_PROGRAM)
  message(FATAL_ERROR "SYCL needs Intel's compiler, icpx; docs/sycl.md says how to install it")
endif()
cmake_path(GET ICPX_PROGRAM PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
find_library(SYCL_LIBRARY sycl PATHS ${toolkit}/lib NO_DEFAULT_PATH REQUIRED)

# Only the files with kernels go through icpx. Each object is joined with its finished SPIR-V, a
# module for each kernel, so that the project's own compiler can link it.
set(icpx ${ICPX_PROGRAM} --no-default-config -no-intel-lib -O2 -fPIC
    -fsycl -fsycl-device-code-split=per_kernel -fno-sycl-instrument-device-code
    # Equal bits for equal requests, and the scalar kernels' rounding of activations.
    -fp-model=precise -ffp-contract=off -foffload-fp32-prec-div -foffload-fp32-prec-sqrt
    -Wno-overriding-option)
set(icpx_options -Wall -Wextra -Wno-missing-field-initializers -Wno-ignored-qualifiers -Wno-psabi
    -Wno-pass-failed -Werror=sycl-aspect-mismatch
    -I${PROJECT_SOURCE_DIR} -include kernels/sycl/names.h -include kernels/sycl/simt.h)
if(TERND_WERROR)
  list(APPEND icpx_options -Werror)
endif()

# Arrays stay in registers only where loops are unrolled and calls inlined. For SYCL, icpx leaves
# both to the driver, which does them too late. The shared kernels would take minutes to compile.
set(unrolling -mllvm -inline-threshold=5000 -mllvm -sycl-opt=false -mllvm -disable-loop-idiom-all)

set(shared_kernels attention/store.cu delta_net.cu elementwise.cu encoder.cu
    product/batch_product.cu product/embedding.cu product/experts.cu product/float_tiles.cu
    sampler/sampler.cu)
list(TRANSFORM shared_kernels PREPEND ../cuda/)
foreach(source IN LISTS shared_kernels ITEMS attention.cu products.cu)
  cmake_path(GET source STEM name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(language -std=c++20 -fno-strict-aliasing)
  if(NOT source IN_LIST shared_kernels)
    list(APPEND language ${unrolling})
  endif()
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
    COMMAND ${icpx} ${language} ${icpx_options} -MD -MF ${object}.d -MT ${object}
            -o ${name}-host.o -c -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    COMMAND ${icpx} -fsycl-link -Xspirv-translator --spirv-ext=+SPV_KHR_integer_dot_product
            -o ${name}-device.o ${name}-host.o
    COMMAND ${CMAKE_LINKER} -r -o ${object} ${name}-host.o ${name}-device.o)
  target_sources(ternd_sycl PRIVATE ${object})
endforeach()

set(host_sources attention/attention.cpp cuda_backend.cpp stream.cpp product/operands.cpp
    product/products.cpp product/upload.cpp)
list(TRANSFORM host_sources PREPEND ../cuda/)
list(APPEND host_sources cards.cpp no_tensor_cores.cpp queue.cpp)
target_sources(ternd_sycl PRIVATE ${host_sources})
set_source_files_properties(${host_sources} PROPERTIES COMPILE_OPTIONS
                            "-include;kernels/sycl/names.h")
target_compile_definitions(ternd_sycl PRIVATE TERND_HAS_SYCL SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)
target_include_directories(ternd_sycl SYSTEM PRIVATE ${toolkit}/include)

# The program finds the runtime where the compiler is, with no variable set. Given as a library, the
# path would make CMake warn that the toolkit has copies of others, such as zlib.
target_link_libraries(ternd_sycl PUBLIC -Wl,${SYCL_LIBRARY} -Wl,-rpath,${toolkit}/lib)
