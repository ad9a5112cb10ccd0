# The targets of deploy/cmake/Libraries.cmake, for Windows. A library in C++ has to be compiled by
# the same compiler as its user, and conda-forge lacks a few of those in C.
set(sources ${windows_tools}/sources)
set(binaries ${windows_tools}/lib/Library)

# Other people's code is compiled in one way for every type of build, and without warnings.
string(TOUPPER ${CMAKE_BUILD_TYPE} type)
set(CMAKE_C_FLAGS_${type} "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_${type} "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
add_compile_options(-w)

# import_binary(TARGET LIBRARY...)
function(import_binary target)
  list(TRANSFORM ARGN REPLACE ".+" ${binaries}/lib/\\0.lib OUTPUT_VARIABLE files)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(${target} INTERFACE ${files})
endfunction()

# compile_library(NAME HEADER_FOLDER SOURCE_PATTERN...)
function(compile_library name headers)
  file(GLOB files ${ARGN})
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${files})
  target_include_directories(${name} SYSTEM PUBLIC ${headers})
endfunction()

import_binary(CLI11::CLI11)
import_binary(CURL::libcurl libcurl)
import_binary(OpenSSL::Crypto libcrypto)
import_binary(OpenSSL::SSL libssl libcrypto)
import_binary(PkgConfig::COMPRESSION zlib zstd)
import_binary(PkgConfig::PCRE2 pcre2-8)
import_binary(PkgConfig::PICTURES jpeg libpng16 libwebp libwebpdemux)
import_binary(SQLite::SQLite3 sqlite3)

import_binary(PkgConfig::LIBPQ)
target_include_directories(PkgConfig::LIBPQ INTERFACE ${windows_tools}/libpq)
target_link_libraries(PkgConfig::LIBPQ INTERFACE ${windows_tools}/libpq/libpq.dll.a)

# These have their sources among their headers.
foreach(name IN ITEMS boost_json boost_url fmt spdlog xxhash)
  compile_library(${name} "" ${name}.cpp)
endforeach()
target_compile_definitions(spdlog PUBLIC SPDLOG_COMPILED_LIB [[SPDLOG_EOL="\n"]])
target_link_libraries(spdlog PUBLIC fmt)
add_library(Boost::json ALIAS boost_json)
add_library(Boost::url ALIAS boost_url)
add_library(fmt::fmt ALIAS fmt)
add_library(spdlog::spdlog ALIAS spdlog)
add_library(PkgConfig::XXHASH ALIAS xxhash)

set(gif ${sources}/giflib)
compile_library(gif ${gif} ${gif}/[de]gif_lib.c ${gif}/gif_err.c ${gif}/gif_hash.c ${gif}/gifalloc.c
                ${gif}/openbsd-reallocarray.c)
add_library(GIF::GIF ALIAS gif)

compile_library(utf8proc ${sources}/utf8proc ${sources}/utf8proc/utf8proc.c)
target_compile_definitions(utf8proc PUBLIC UTF8PROC_STATIC)
set(UTF8PROC_LIBRARY utf8proc CACHE INTERNAL "")

compile_library(yaml-cpp ${sources}/yaml-cpp/include ${sources}/yaml-cpp/src/*.cpp)
target_compile_options(yaml-cpp PRIVATE -include cstdint)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/prometheus/detail/core_export.h
     CONTENT "#include <cstdint>\n#define PROMETHEUS_CPP_CORE_EXPORT\n")
set(core ${sources}/prometheus-cpp/core)
compile_library(prometheus "${core}/include;${generated}" ${core}/src/*.cc ${core}/src/detail/*.cc)
add_library(PkgConfig::PROMETHEUS ALIAS prometheus)

# Its licence asks that a user can replace it, so it is a DLL.
file(CONFIGURE OUTPUT ${generated}/libexif/_stdint.h CONTENT "#include <stdint.h>\n")
file(CONFIGURE OUTPUT ${generated}/private/config.h
     CONTENT "#define GETTEXT_PACKAGE \"libexif\"\n#define HAVE_LOCALTIME_S 1\n")
file(GLOB_RECURSE exif_sources ${sources}/libexif/libexif/*.c)
add_library(exif SHARED ${exif_sources})
target_include_directories(exif SYSTEM PUBLIC ${sources}/libexif ${generated}
                                       PRIVATE ${generated}/private)
set_target_properties(exif PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
target_link_libraries(PkgConfig::PICTURES INTERFACE exif)

if(TERND_BUILD_TESTS)
  set(google /usr/src/googletest)
  compile_library(gtest ${google}/googletest/include ${google}/googletest/src/gtest-all.cc)
  compile_library(gtest_main "" ${google}/googletest/src/gtest_main.cc)
  compile_library(gmock ${google}/googlemock/include ${google}/googlemock/src/gmock-all.cc)
  foreach(name IN ITEMS gtest gtest_main gmock)
    target_include_directories(${name} PRIVATE ${google}/googletest ${google}/googlemock)
    target_compile_options(${name} PRIVATE -O0)
    add_library(GTest::${name} ALIAS ${name})
  endforeach()
  target_link_libraries(gtest_main PUBLIC gtest)
  target_link_libraries(gmock PUBLIC gtest)
endif()

# The DLLs, and those that they need in turn, go beside the program. The rest are Windows' own.
set(dlls jpeg8 libcurl libpng16 libssl-3-x64 libwebpdemux pcre2-8 sqlite3 zlib zstd)
list(TRANSFORM dlls REPLACE ".+" ${binaries}/bin/\\0.dll)
list(APPEND dlls ${windows_tools}/libpq/libpq.dll)
add_custom_command(OUTPUT dlls.stamp DEPENDS ${dlls} COMMENT "Copying the DLLs" VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DDLLS=${dlls}" -DFROM=${binaries}/bin -DTO=${CMAKE_BINARY_DIR}
          -DCMAKE_OBJDUMP=${CMAKE_OBJDUMP} -P ${CMAKE_CURRENT_SOURCE_DIR}/CopyDlls.cmake
  COMMAND ${CMAKE_COMMAND} -E touch dlls.stamp)
add_custom_target(ternd_dlls DEPENDS dlls.stamp)
add_dependencies(OpenSSL::Crypto ternd_dlls)
