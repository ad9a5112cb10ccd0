# Installs the unit and the settings. It runs at installation, which is when the prefix is known.
if(CMAKE_INSTALL_PREFIX MATCHES "^(/usr(/local)?)?/?$")
  set(settings /etc/ternd)
else()
  set(settings ${CMAKE_INSTALL_PREFIX}/etc/ternd)
endif()

file(READ ${source}/systemd/ternd.service unit)
string(REPLACE /usr/bin/ternd ${CMAKE_INSTALL_PREFIX}/bin/ternd unit "${unit}")
string(REPLACE /etc/ternd ${settings} unit "${unit}")
file(WRITE ${staging}/ternd.service "${unit}")
file(INSTALL ${staging}/ternd.service DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/systemd/system)

if(EXISTS $ENV{DESTDIR}${settings}/ternd.yaml)
  message(STATUS "Keeping: $ENV{DESTDIR}${settings}/ternd.yaml")
else()
  file(INSTALL ${source}/deploy/package/ternd.yaml DESTINATION ${settings})
endif()
