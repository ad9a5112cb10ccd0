# The libraries of a build for Linux. deploy/windows/libraries defines the same targets for Windows.
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
# Its pkg-config file defines UTF8PROC_EXPORTS, which is for building the library itself.
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url GLOBAL)
find_package(CLI11 REQUIRED GLOBAL)
find_package(CURL REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)
find_package(SQLite3 REQUIRED GLOBAL)
find_package(yaml-cpp REQUIRED GLOBAL)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET GLOBAL libpq)
pkg_check_modules(COMPRESSION REQUIRED IMPORTED_TARGET GLOBAL zlib libzstd)
pkg_check_modules(PICTURES REQUIRED IMPORTED_TARGET GLOBAL
                  libexif libjpeg libpng libwebp libwebpdemux)
find_package(GIF REQUIRED GLOBAL)
