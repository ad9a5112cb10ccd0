# The debug and sanitizer builds save their compile time.
string(COMPARE NOTEQUAL "${CMAKE_BUILD_TYPE}" Debug for_speed)
option(TERND_VNNI_KERNELS "On x86-64, build the AVX-VNNI and AVX-512 kernels too" ${for_speed})

# ternd_add_instruction_set(NAME FLAGS FLAG... SOURCES SOURCE...)
# Compiles sources of this folder for one set, as the objects ternd_NAME. Only they may use its
# instructions, and only after a check at run time.
function(ternd_add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS;SOURCES")
  list(TRANSFORM arg_SOURCES PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  string(TOUPPER ${name} upper)
  add_library(ternd_${name} OBJECT ${arg_SOURCES})
  target_include_directories(ternd_${name} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../..)
  target_compile_definitions(ternd_${name} PRIVATE TERND_ISA_${upper})
  target_compile_options(ternd_${name} PRIVATE ${hot_loop_options} ${arg_FLAGS})
  if(TERND_SANITIZE MATCHES "undefined")
    # Under these checks GCC cannot compare a format's table with null at compile time.
    list(FILTER arg_SOURCES INCLUDE REGEX "(product|expansion)\\.cpp$")
    set_source_files_properties(${arg_SOURCES} PROPERTIES COMPILE_OPTIONS
                                -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  endif()
  target_sources(ternd_kernels PRIVATE $<TARGET_OBJECTS:ternd_${name}>)
  set_property(SOURCE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernel_choice.cpp APPEND
               PROPERTY COMPILE_DEFINITIONS TERND_HAS_${upper}_KERNELS)
  set_property(GLOBAL APPEND PROPERTY TERND_INSTRUCTION_SETS ${name})
endfunction()

set(whole_set vector/attention.cpp vector/delta_net.cpp vector/elementwise.cpp vector/encoder.cpp
              vector/expansion.cpp vector/float_product.cpp vector/kernels.cpp
              vector/turbo_attention.cpp)

if(TERND_SANITIZE MATCHES "fuzzer")
  # The parsers are what is fuzzed, and the scalar kernels can take a step.
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  ternd_add_instruction_set(avx2 FLAGS ${avx2}
      SOURCES avx2/product.cpp avx2/table_product.cpp vector/short_product.cpp ${whole_set})
  if(TERND_VNNI_KERNELS)
    ternd_add_instruction_set(avx_vnni FLAGS ${avx2} -mavxvnni
        SOURCES avx_vnni/kernels.cpp vector/dot_product.cpp vector/turbo_attention.cpp)
    # GCC 12 warns of its own intrinsics' undefined vectors (GCC bug 105593).
    ternd_add_instruction_set(avx512
        FLAGS ${avx2} -mavx512f -mavx512bw -mavx512vl -mavx512vnni -Wno-uninitialized
              $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
        SOURCES vector/dot_product.cpp vector/short_product.cpp ${whole_set})
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Scheduling before registers are allocated hoists an unrolled loop's loads, and spills its sums.
  ternd_add_instruction_set(neon
      FLAGS -march=armv8.2-a+dotprod $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>
      SOURCES vector/dot_product.cpp ${whole_set})
endif()
