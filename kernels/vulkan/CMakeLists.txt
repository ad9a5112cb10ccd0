set(TERND_VULKAN AUTO CACHE STRING "The Vulkan back end: ON, OFF, or AUTO if its tools are there")

add_library(ternd_vulkan STATIC vulkan_driver.cpp)
target_link_libraries(ternd_vulkan PUBLIC ternd_kernels)
add_custom_target(ternd_shaders)
add_dependencies(ternd_vulkan ternd_shaders)

if(TERND_VULKAN)
  find_program(GLSLC_PROGRAM glslc)
  find_path(VULKAN_HEADERS vulkan/vulkan_core.h)
  if(VULKAN_HEADERS)
    file(STRINGS ${VULKAN_HEADERS}/vulkan/vulkan_core.h has_version REGEX "define VK_VERSION_1_3 ")
  endif()
endif()
if(NOT (TERND_VULKAN AND GLSLC_PROGRAM AND has_version))
  if(TERND_VULKAN AND NOT TERND_VULKAN STREQUAL "AUTO")
    message(FATAL_ERROR "Vulkan needs glslc, and the headers of version 1.3 (libvulkan-dev)")
  endif()
  return()
endif()

# A shader becomes an array's initializer. The driver optimises it, so glslc need not.
file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM name)
  set(words ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
  add_custom_command(OUTPUT ${words} DEPENDS ${shader} DEPFILE ${words}.d VERBATIM
                     COMMAND ${GLSLC_PROGRAM} --target-env=vulkan1.3 -Werror -mfmt=c
                             -MD -MF ${words}.d -o ${words} ${shader})
  target_sources(ternd_shaders PRIVATE ${words})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/vulkan_driver\\.cpp$")
ternd_add_sources(ternd_vulkan ${sources} ALONE shaders.cpp)
target_include_directories(ternd_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(ternd_vulkan SYSTEM PUBLIC ${VULKAN_HEADERS})
target_compile_definitions(ternd_vulkan PRIVATE TERND_HAS_VULKAN)
set_target_properties(ternd_vulkan PROPERTIES TERND_IS_BUILT ON)
