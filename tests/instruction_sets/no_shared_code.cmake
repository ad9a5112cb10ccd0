# Fails if an instruction set's objects hold code that could run on any processor: a weak function,
# which the linker could choose for other callers, or a static initialiser. Takes -DNM and -DOBJECTS.
execute_process(COMMAND ${NM} --demangle ${OBJECTS} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES " T ternd::cpu::[a-z0-9_]+::kernels\\(\\)")
  message(FATAL_ERROR "these objects hold no kernel set: ${OBJECTS}")
endif()
string(REGEX MATCHALL " (W |t _GLOBAL__sub_I)[^\n]+" shared "${symbols}")
if(shared)
  message(FATAL_ERROR "the objects export inline code: ${shared}")
endif()
