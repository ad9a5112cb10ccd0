# Every build describes these sources, for clang-tidy. Only the `fuzz` preset compiles them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ternd_fuzz EXCLUDE_FROM_ALL)
ternd_add_sources(ternd_fuzz ${sources})
target_link_libraries(ternd_fuzz PRIVATE ternd_server test_support ${without_cuda})
target_link_options(ternd_fuzz PRIVATE -fsanitize=fuzzer)
