find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC)
ternd_add_sources(test_support ${support_sources} ALONE support/files.cpp)
target_link_libraries(test_support PUBLIC ternd_engine Boost::json GTest::gtest)
set_source_files_properties(support/files.cpp PROPERTIES
                            COMPILE_DEFINITIONS TERND_SOURCE_DIR="${CMAKE_SOURCE_DIR}")

add_executable(write_tiny_model tools/write_tiny_model.cpp)
target_link_libraries(write_tiny_model PRIVATE test_support)

# One program for each folder, named FOLDER_tests.
function(ternd_test_program folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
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
ternd_test_program(engine test_support)
ternd_test_program(simulation test_support)
ternd_test_program(parity test_support)
ternd_test_program(server ternd_server test_support)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND CMAKE_BUILD_TYPE STREQUAL "Release")
  add_test(NAME Avx2Objects.ExportNoInlineCode
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:ternd_kernels>
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/no_shared_code.cmake)
endif()

find_package(benchmark REQUIRED)
add_executable(kernel_bench bench/kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE ternd_kernels benchmark::benchmark)

add_executable(grammar_bench bench/grammar_bench.cpp)
target_link_libraries(grammar_bench PRIVATE ternd_server test_support)
