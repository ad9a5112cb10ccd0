find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp reference/*.cpp cpu/*.cpp)
file(GLOB check_sources CONFIGURE_DEPENDS checks/*.cpp)
add_library(ternd_kernels STATIC ${sources} ${check_sources})
target_include_directories(ternd_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(ternd_kernels PUBLIC Threads::Threads)
target_compile_options(ternd_kernels PRIVATE ${hot_loop_options})

# Only these files may use the wider instruction set, and only after a check at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB avx2_sources CONFIGURE_DEPENDS cpu/avx2/*.cpp)
  target_sources(ternd_kernels PRIVATE ${avx2_sources})
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  target_compile_definitions(ternd_kernels PRIVATE TERND_HAS_AVX2_KERNELS)
  if(TERND_SANITIZE MATCHES "undefined")
    # Under these checks GCC cannot compare a format's table with null at compile time.
    set_property(SOURCE cpu/avx2/product.cpp APPEND PROPERTY COMPILE_OPTIONS
                 -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  endif()
endif()

add_subdirectory(cuda)
