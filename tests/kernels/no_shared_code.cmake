# Fails if an object compiled for a wider instruction set holds a weak function: the linker could
# choose that copy for callers on any processor. Takes -DNM and -DLIBRARY.
execute_process(COMMAND ${NM} --demangle ${LIBRARY} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "[][;]" "" symbols "${symbols}")
string(REPLACE "\n\n" ";" objects "${symbols}")
list(FILTER objects INCLUDE REGEX " T ternd::cpu::avx2::")
if(NOT objects)
  message(FATAL_ERROR "${LIBRARY} has no AVX2 objects")
endif()
string(REGEX MATCHALL " W [^\n]+" weak "${objects}")
if(weak)
  message(FATAL_ERROR "AVX2 objects export inline code: ${weak}")
endif()
