option(TERND_WERROR "Treat warnings as errors" OFF)
set(TERND_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The kernels ask for -O3 themselves; elsewhere it only lengthens the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# For loops over a model's weights, which are too slow to use unoptimised even in a debug build.
if(NOT TERND_SANITIZE)
  set(hot_loop_options -O3)
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR}
      ${CCACHE_PROGRAM})
endif()

# What is installed is always linked by the system's own linker.
find_program(MOLD_PROGRAM mold)
if(MOLD_PROGRAM AND CMAKE_BUILD_TYPE STREQUAL "Debug" AND NOT WIN32)
  add_link_options(-fuse-ld=mold)
endif()

function(ternd_add_cxx_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
endfunction()

# Equal bits for equal requests need every multiply-add to round as it is written.
ternd_add_cxx_options(-ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # As on x86-64, where the tests run.
  ternd_add_cxx_options(-fsigned-char)
endif()
ternd_add_cxx_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports overlapping copies inside std::string's operator+ (GCC bug 105329).
  ternd_add_cxx_options(-Wno-restrict)
endif()
if(WIN32)
  # GCC does not align the stack beyond Windows' 16 bytes, so a vector must not be spilled with an
  # aligned move (GCC bug 54412).
  ternd_add_cxx_options(-Wa,-mbig-obj -Wa,-muse-unaligned-vector-move)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It warns of any reference that a function returns when given a temporary.
  ternd_add_cxx_options(-Wno-dangling-reference)
endif()
if(TERND_WERROR)
  ternd_add_cxx_options(-Werror)
endif()
if(TERND_SANITIZE)
  ternd_add_cxx_options(-fsanitize=${TERND_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TERND_SANITIZE})
endif()
