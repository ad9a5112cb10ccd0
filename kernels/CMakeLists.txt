find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp reference/*.cpp cpu/*.cpp)
file(GLOB check_sources CONFIGURE_DEPENDS checks/*.cpp)
add_library(ternd_kernels STATIC ${sources} ${check_sources})
target_include_directories(ternd_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(ternd_kernels PUBLIC Threads::Threads)
target_compile_options(ternd_kernels PRIVATE ${hot_loop_options})

include(cpu/InstructionSets.cmake)

add_subdirectory(cuda)
