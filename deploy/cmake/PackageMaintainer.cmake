# Run by cpack. The maintainer is whoever makes the package, as Debian's own tools learn it.
set(name "$ENV{DEBFULLNAME}")
set(address "$ENV{DEBEMAIL}")
if(address MATCHES "^(.*[^ ]) *<(.*)>$")
  set(address "${CMAKE_MATCH_2}")
  if(name STREQUAL "")
    set(name "${CMAKE_MATCH_1}")
  endif()
endif()
if(name STREQUAL "")
  set(name "ternd packager")
endif()

if(address STREQUAL "")
  # A build folder of the first release still has that release's default in its cache.
  if(CPACK_PACKAGE_CONTACT AND NOT CPACK_PACKAGE_CONTACT MATCHES "<root@localhost>")
    return()
  endif()
  message(STATUS "Set DEBFULLNAME and DEBEMAIL to name the package's maintainer")
  set(address packager@ternd.invalid)  # nobody can own a name under .invalid
endif()

set(CPACK_PACKAGE_CONTACT "${name} <${address}>")
if(NOT CPACK_PACKAGE_CONTACT MATCHES "^[^<>\r\n]+ <[^<>@ \r\n]+@[^<>@ \r\n]+>$")
  message(FATAL_ERROR "DEBFULLNAME and DEBEMAIL give no name and address: ${CPACK_PACKAGE_CONTACT}")
endif()
