# Copies DLLS into the folder TO, with every DLL of the folder FROM that they lead to.
set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM windows+pe)
set(CMAKE_GET_RUNTIME_DEPENDENCIES_TOOL objdump)
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${DLLS} DIRECTORIES ${FROM}
     PRE_EXCLUDE_REGEXES "^api-ms-" "^ucrtbase"
     RESOLVED_DEPENDENCIES_VAR needed UNRESOLVED_DEPENDENCIES_VAR of_windows)
file(COPY ${DLLS} ${needed} DESTINATION ${TO})
