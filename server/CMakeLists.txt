option(TERND_SYSTEMD "Report to systemd through libsystemd, and install the units" ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ternd_drop_other_systems(sources)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
# No fuzz target reaches these, and Clang 14 cannot instrument the listener's coroutines.
if(TERND_SANITIZE MATCHES "fuzzer")
  list(FILTER sources EXCLUDE REGEX "/server/(cli/|api/server|http/(connection|listener|stream|tls))")
endif()
add_library(ternd_server STATIC)
ternd_add_sources(ternd_server ${sources}
  ALONE cli/command.cpp http/connection.cpp http/listener.cpp http/stream.cpp
        base/linux/service_manager.cpp base/version.cpp)
target_link_libraries(ternd_server
  PUBLIC ternd_engine Boost::json spdlog::spdlog PkgConfig::PROMETHEUS CLI11::CLI11
         PkgConfig::COMPRESSION
  PRIVATE Boost::url CURL::libcurl OpenSSL::SSL SQLite::SQLite3 yaml-cpp
          PkgConfig::LIBPQ PkgConfig::PICTURES GIF::GIF)

if(TERND_SYSTEMD)
  pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
  target_link_libraries(ternd_server PRIVATE PkgConfig::SYSTEMD)
  set_source_files_properties(base/linux/service_manager.cpp PROPERTIES COMPILE_DEFINITIONS TERND_SYSTEMD)
endif()

add_subdirectory(web)
target_link_libraries(ternd_server PRIVATE ternd_web)

add_executable(ternd main.cpp)
target_link_libraries(ternd PRIVATE ternd_server ternd_engine ternd_drivers ternd_cuda)
set_target_properties(ternd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

set(commit_header ${CMAKE_CURRENT_BINARY_DIR}/generated/commit.h)
add_custom_target(ternd_commit BYPRODUCTS ${commit_header} COMMENT "Reading the commit" VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_SOURCE_DIR} -DOUTPUT=${commit_header}
          -P ${CMAKE_SOURCE_DIR}/deploy/cmake/WriteCommit.cmake)
add_dependencies(ternd_server ternd_commit)
set_source_files_properties(base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS "TERND_VERSION=\"${PROJECT_VERSION}\""
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

# CLI11 takes far longer to optimise than it ever runs.
set_source_files_properties(cli/command.cpp PROPERTIES COMPILE_OPTIONS -O0)

# GCC warns that ThreadSanitizer does not model Asio's fences, and under AddressSanitizer it takes
# Beast's empty optionals for uninitialised.
if(TERND_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(http/connection.cpp http/listener.cpp http/stream.cpp
                              PROPERTIES COMPILE_OPTIONS "-Wno-tsan;-Wno-maybe-uninitialized")
endif()
