find_package(CLI11 REQUIRED GLOBAL)
find_package(CURL REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)
find_package(yaml-cpp REQUIRED GLOBAL)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(ternd_server STATIC ${sources})
target_link_libraries(ternd_server
  PUBLIC ternd_engine Boost::json spdlog::spdlog PkgConfig::PROMETHEUS CLI11::CLI11
  PRIVATE CURL::libcurl OpenSSL::Crypto yaml-cpp)

add_executable(ternd main.cpp)
target_link_libraries(ternd PRIVATE ternd_server)
set_target_properties(ternd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

execute_process(COMMAND git rev-parse --short HEAD WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit "unknown commit")
endif()
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
                            "TERND_VERSION=\"${PROJECT_VERSION}\";TERND_COMMIT=\"${commit}\"")
