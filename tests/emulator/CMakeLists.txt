include(CheckCXXSourceRuns)

# The tests run where they are built, so the emulator may use what this processor has.
check_cxx_source_runs([[
  int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }
]] TERND_HOST_HAS_AVX2)

set(emulation_options -fno-strict-aliasing -fno-math-errno -Wno-unknown-pragmas -Wno-psabi)
if(TERND_HOST_HAS_AVX2)
  list(APPEND emulation_options -mavx2 -mfma -mf16c)
endif()
if(NOT TERND_SANITIZE)
  list(APPEND emulation_options -O2)
elseif(TERND_SANITIZE MATCHES "thread")
  # It would take the fibers' turns for one thread's calls.
  list(APPEND emulation_options -fno-sanitize=thread)
endif()

# Has the C++ compiler take the .cu files among its arguments, in the calling folder.
function(ternd_emulate_sources)
  list(FILTER ARGN INCLUDE REGEX "\\.cu$")
  if(ARGN)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX
                                COMPILE_OPTIONS "-include;tests/emulator/simt.h")
  endif()
endfunction()

file(GLOB emulator_sources CONFIGURE_DEPENDS *.cpp)
get_property(backend_sources TARGET ternd_kernels PROPERTY TERND_CUDA_SOURCES)
ternd_emulate_sources(${backend_sources})

add_library(ternd_cuda_emulated STATIC ${emulator_sources} ${backend_sources})
target_include_directories(ternd_cuda_emulated BEFORE PUBLIC include)
target_compile_definitions(ternd_cuda_emulated PUBLIC TERND_EMULATE_CUDA=86
                           PRIVATE TERND_CUDA_TARGETS="the emulator")
target_compile_options(ternd_cuda_emulated PRIVATE ${emulation_options}
                       INTERFACE -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_libraries(ternd_cuda_emulated PUBLIC ternd_kernels)
target_link_options(ternd_cuda_emulated INTERFACE -Wl,--unresolved-symbols=ignore-all
                    -Wl,-u,_ZN5ternd6checks14product_checksEv -Wl,-u,_ZN5ternd6checks16attention_checksEv)
set_source_files_properties(instructions.cpp PROPERTIES COMPILE_OPTIONS "${hot_loop_options}")
