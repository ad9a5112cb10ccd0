include(GoogleTest)
if(NOT WIN32)
  find_package(GTest REQUIRED)
  add_subdirectory(emulator)
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC)
ternd_add_sources(test_support ${support_sources} ALONE support/files.cpp)
target_link_libraries(test_support PUBLIC ternd_engine Boost::json GTest::gtest)
set_source_files_properties(support/files.cpp PROPERTIES
                            COMPILE_DEFINITIONS TERND_SOURCE_DIR="${CMAKE_SOURCE_DIR}")

# A program names a CUDA back end after the list of drivers, which needs one.
set(without_cuda ternd_engine ternd_drivers ternd_cuda_absent)
set(with_emulator ternd_engine ternd_drivers ternd_cuda_emulated)

add_executable(write_tiny_model tools/write_tiny_model.cpp)
target_link_libraries(write_tiny_model PRIVATE test_support ${without_cuda})

# One program for each folder, named FOLDER_tests.
function(ternd_test_program folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  ternd_drop_other_systems(sources)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests)
  ternd_add_sources(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Optimising assertions takes longer than running them.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()

ternd_test_program(kernels ternd_kernels)
ternd_test_program(engine test_support ${without_cuda})
ternd_test_program(simulation test_support ${without_cuda})
ternd_test_program(parity test_support ${without_cuda})
ternd_test_program(server ternd_server test_support ${without_cuda})

# One process runs them all, so that they share their pipelines.
get_target_property(has_vulkan ternd_vulkan TERND_IS_BUILT)
if(has_vulkan)
  file(GLOB vulkan_sources CONFIGURE_DEPENDS vulkan/*.cpp)
  add_executable(vulkan_tests)
  ternd_add_sources(vulkan_tests ${vulkan_sources})
  target_compile_options(vulkan_tests PRIVATE -O0)
  target_link_libraries(vulkan_tests PRIVATE test_support ${without_cuda} GTest::gmock GTest::gtest_main)
  add_test(NAME Vulkan COMMAND vulkan_tests --gtest_brief=1)
  set_tests_properties(Vulkan PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")

  add_executable(vulkan_pipelines EXCLUDE_FROM_ALL tools/vulkan_pipelines.cpp)
  target_link_libraries(vulkan_pipelines PRIVATE ternd_vulkan)
endif()

# The stage `sycl` of tests/run.sh runs these, since their kernels take minutes to compile.
if(TERND_SYCL)
  add_executable(sycl_tests)
  file(GLOB sycl_sources CONFIGURE_DEPENDS sycl/*.cpp)
  ternd_add_sources(sycl_tests ${sycl_sources})
  target_compile_options(sycl_tests PRIVATE -O0)
  target_link_libraries(sycl_tests PRIVATE test_support ${without_cuda} GTest::gmock GTest::gtest_main)
endif()

# The rest needs the CUDA emulator, or is for those who develop on Linux.
if(WIN32)
  foreach(name IN ITEMS ../ternd write_tiny_model engine_tests kernels_tests parity_tests server_tests
                        simulation_tests vulkan_tests)
    configure_file(windows/launch.sh ${name} COPYONLY)
  endforeach()
  return()
endif()

add_executable(ternd_emulated ../server/main.cpp)
target_link_libraries(ternd_emulated PRIVATE ternd_server ${with_emulator})

ternd_test_program(cuda test_support ${with_emulator})

add_subdirectory(instruction_sets)

find_package(benchmark REQUIRED)
add_executable(kernel_bench bench/kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE ternd_kernels benchmark::benchmark)

add_executable(grammar_bench bench/grammar_bench.cpp)
target_link_libraries(grammar_bench PRIVATE ternd_server test_support ${without_cuda})

add_executable(engine_bench bench/engine_bench.cpp)
target_link_libraries(engine_bench PRIVATE ternd_engine benchmark::benchmark ${without_cuda})

add_executable(machine_limits bench/machine_limits.cpp)
target_link_libraries(machine_limits PRIVATE ${without_cuda})
target_compile_options(machine_limits PRIVATE -O2)

add_subdirectory(fuzz)
