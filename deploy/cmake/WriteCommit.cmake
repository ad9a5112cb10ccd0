# Run at every build. Writes the commit of SOURCE_DIR to the header OUTPUT, if it has changed.
execute_process(COMMAND git --git-dir=.git rev-parse --short HEAD WORKING_DIRECTORY ${SOURCE_DIR}
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit "unknown commit")
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#define TERND_COMMIT \"${commit}\"\n")
