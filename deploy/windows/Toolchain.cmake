# Cross-compiles with the tools that `deploy/package.sh --windows` installs.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)

cmake_path(SET windows_tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/windows-tools)
set(mingw ${windows_tools}/gcc/bin/x86_64-w64-mingw32)
if(NOT EXISTS ${mingw}-g++)
  message(FATAL_ERROR "The cross compiler is not installed. Run deploy/package.sh --windows once.")
endif()
set(CMAKE_C_COMPILER ${mingw}-gcc)
set(CMAKE_CXX_COMPILER ${mingw}-g++)
set(CMAKE_RC_COMPILER ${mingw}-windres)
set(VULKAN_HEADERS ${windows_tools}/include CACHE PATH "")
