# The tests run where they are built, so the emulator may use what this processor has.
include(CheckCXXSourceRuns)
check_cxx_source_runs([[
  int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }
]] TERND_HOST_HAS_AVX2)

set(emulation_options -fno-math-errno -Wno-psabi)
if(TERND_HOST_HAS_AVX2)
  list(APPEND emulation_options -mavx2 -mfma -mf16c)
endif()
if(NOT TERND_SANITIZE)
  list(APPEND emulation_options -O2)
elseif(TERND_SANITIZE MATCHES "thread")
  # It would take the fibers' turns for one thread's calls.
  set(no_thread_sanitizer -fno-sanitize=thread)
endif()
# checker/checker.cpp answers the calls that these put into kernels.
set(checker_options -fsanitize=thread,alignment,bounds --param=tsan-instrument-func-entry-exit=0
                    -fno-threadsafe-statics)

file(GLOB emulator_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB test_sources CONFIGURE_DEPENDS tests/*.cpp)
get_property(backend_sources TARGET ternd_kernels PROPERTY TERND_CUDA_SOURCES)
set(kernel_sources ${backend_sources})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-include;tests/emulator/simt.h;$<TARGET_PROPERTY:KERNEL_OPTIONS>")
set_source_files_properties(instructions.cpp PROPERTIES COMPILE_OPTIONS "${hot_loop_options}")

function(ternd_add_emulator name architecture)
  add_library(${name} STATIC ${emulator_sources})
  target_include_directories(${name} BEFORE PUBLIC include)
  target_compile_definitions(${name} PUBLIC TERND_EMULATE_CUDA=${architecture})
  target_compile_options(${name} PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas
                                 PRIVATE ${emulation_options} ${no_thread_sanitizer})
  target_link_libraries(${name} PUBLIC ternd_kernels)
endfunction()

# ternd_add_emulated_backend(NAME EMULATOR [KERNEL OPTION...])
function(ternd_add_emulated_backend name emulator)
  add_library(${name} STATIC ${backend_sources})
  target_compile_definitions(${name} PRIVATE TERND_CUDA_TARGETS="the emulator")
  target_compile_options(${name} PRIVATE ${emulation_options})
  set_property(TARGET ${name} PROPERTY KERNEL_OPTIONS ${no_thread_sanitizer} ${ARGN})
  target_link_libraries(${name} PUBLIC ${emulator})
endfunction()

# ternd_add_emulated_tests(NAME LIBRARY SOURCE...)
function(ternd_add_emulated_tests name library)
  add_executable(${name})
  ternd_add_sources(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0 ${no_thread_sanitizer})
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest_main)
endfunction()

ternd_add_emulator(emulator 86)
ternd_add_emulated_backend(ternd_cuda_emulated emulator)
ternd_add_emulated_tests(emulator_tests emulator ${test_sources})
add_test(NAME Emulator COMMAND emulator_tests)

# The checker takes the place of the sanitizers' libraries.
if(TERND_SANITIZE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  return()
endif()

add_library(emulator_checker STATIC checker/checker.cpp checker/races.cpp)
target_compile_options(emulator_checker PRIVATE ${emulation_options})
target_link_libraries(emulator_checker PUBLIC emulator)
ternd_add_emulated_tests(emulator_checker_tests emulator_checker ${test_sources})
target_compile_options(emulator_checker_tests PRIVATE ${checker_options})
add_test(NAME EmulatorWithChecker COMMAND emulator_checker_tests)

# These compile every kernel again, so they are built only when named.
set(checks_test ${PROJECT_SOURCE_DIR}/tests/cuda/checks_test.cpp)
set(TERND_FOLDER_UNITS OFF)  # the folder's unit holds its other tests too

ternd_add_emulated_backend(ternd_cuda_checked emulator_checker ${checker_options})
ternd_add_emulated_tests(cuda_checked_tests ternd_cuda_checked ${checks_test})

ternd_add_emulator(emulator_sm75 75)
ternd_add_emulated_backend(ternd_cuda_sm75 emulator_sm75)
ternd_add_emulated_tests(cuda_sm75_tests ternd_cuda_sm75 ${checks_test}
                         ${CMAKE_CURRENT_SOURCE_DIR}/tests/instructions_test.cpp)

set_target_properties(ternd_cuda_checked cuda_checked_tests emulator_sm75 ternd_cuda_sm75
                      cuda_sm75_tests PROPERTIES EXCLUDE_FROM_ALL ON)
