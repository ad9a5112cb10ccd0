file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ternd_drop_other_systems(sources)
# Their loops run over every weight of a model or pixel of a picture, and -O2 does not vectorise them.
set(hot_sources commands/convert/weight_codec.cpp vision/patch_inputs.cpp vision/resize.cpp)
add_library(ternd_engine STATIC)
ternd_add_sources(ternd_engine ${sources} ALONE ${hot_sources})
target_link_libraries(ternd_engine PUBLIC ternd_kernels Boost::json fmt::fmt ${UTF8PROC_LIBRARY}
                                   PRIVATE OpenSSL::Crypto PkgConfig::PCRE2 PkgConfig::XXHASH)

set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "${hot_loop_options}")
