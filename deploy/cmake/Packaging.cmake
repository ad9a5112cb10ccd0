# `cmake --install`, and the .deb that `cpack` makes.
set(documents share/doc/ternd)

install(TARGETS ternd RUNTIME DESTINATION bin)
install(FILES LICENSE DESTINATION ${documents} RENAME copyright)
# In the repository's layout, so that their links hold.
install(FILES README.md CHANGELOG.md DESTINATION ${documents})
install(DIRECTORY config docs DESTINATION ${documents})
install(DIRECTORY deploy/grafana deploy/haproxy deploy/kubernetes deploy/prometheus
        DESTINATION ${documents}/deploy)

install(CODE "set(program [[$<TARGET_FILE:ternd>]])
              set(source [[${PROJECT_SOURCE_DIR}]])
              set(staging [[${PROJECT_BINARY_DIR}/install-staging]])")
# The unit waits to be told that the server is ready, which a program without libsystemd cannot do.
if(TERND_SYSTEMD)
  install(FILES systemd/ternd-nvidia.service DESTINATION lib/systemd/system)
  install(SCRIPT deploy/cmake/InstallService.cmake)
endif()
install(SCRIPT deploy/cmake/InstallManual.cmake)
install(CODE [[file(REMOVE_RECURSE ${staging})]])  # after sudo, it would be root's

# The package's scripts manage the unit.
if(NOT TERND_SYSTEMD)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/deploy/cmake/PackageMaintainer.cmake)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "language model server for many tenants")
set(CPACK_PACKAGE_DESCRIPTION
"Serves one GGUF model over OpenAI's and Anthropic's APIs, with keys, limits
and usage records for each tenant.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/deploy/cmake/SetPackageModes.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, init-system-helpers (>= 1.61)")
get_target_property(has_vulkan ternd_vulkan TERND_IS_BUILT)
if(has_vulkan)
  # The program looks for the loader only when it runs, and does without it.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libvulkan1, mesa-vulkan-drivers | vulkan-icd")
endif()
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/package/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# One name, so that either build takes over the other's settings and state. CUDA's runtime is linked
# statically and finds the driver by itself, so it adds no dependency.
get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if(CUDA IN_LIST languages)
  set(CPACK_DEBIAN_PACKAGE_RELEASE 1+cuda)
else()
  set(CPACK_DEBIAN_PACKAGE_RELEASE 1)
endif()

include(CPack)
