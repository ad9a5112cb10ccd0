# What a build for Windows has in place of Libraries.cmake.
enable_language(C RC)
set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(TERND_SYSTEMD OFF CACHE BOOL "")

add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOGDI NOMINMAX=1
                        _FILE_OFFSET_BITS=64)
include_directories(SYSTEM ${windows_tools}/include ${windows_tools}/lib/Library/include)
link_directories(${windows_tools}/lib/Library/lib)

add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/libraries libraries)

# Every thread gets a stack as large as on Linux.
math(EXPR stack_bytes "8 << 20")
add_link_options(-static -Wl,--stack,${stack_bytes})
link_libraries(mswsock synchronization winmm ws2_32)

# Each program links it.
add_library(ternd_manifest OBJECT ${CMAKE_CURRENT_LIST_DIR}/ternd.rc)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/ternd.rc PROPERTIES
                            OBJECT_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/ternd.manifest)
target_include_directories(ternd_manifest PRIVATE ${CMAKE_CURRENT_LIST_DIR})
link_libraries($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:$<TARGET_OBJECTS:ternd_manifest>>)
