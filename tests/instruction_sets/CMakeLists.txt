get_property(instruction_sets GLOBAL PROPERTY TERND_INSTRUCTION_SETS)

if(CMAKE_BUILD_TYPE STREQUAL "Release")
  foreach(name IN LISTS instruction_sets)
    add_test(NAME InstructionSet.ExportsNoInlineCode/${name}
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:ternd_${name}>"
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/no_shared_code.cmake)
  endforeach()
endif()

if(NOT "avx512" IN_LIST instruction_sets)
  return()
endif()

# kernels_tests with the VNNI sets compiled for AVX2 through SIMDe. These objects come first, so the
# linker takes none of their namesakes from the library.
add_executable(simde_tests EXCLUDE_FROM_ALL every_extension.cpp $<TARGET_OBJECTS:kernels_tests>)
target_link_libraries(simde_tests PRIVATE $<TARGET_PROPERTY:kernels_tests,LINK_LIBRARIES>)
foreach(name IN ITEMS avx_vnni avx512)
  get_target_property(sources ternd_${name} SOURCES)
  add_library(simde_${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(simde_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(simde_${name} PRIVATE
                             $<TARGET_PROPERTY:ternd_${name},COMPILE_DEFINITIONS>)
  target_compile_options(simde_${name} PRIVATE -O1 -mavx2 -mfma -mf16c -Wno-psabi
                         -include ${CMAKE_CURRENT_SOURCE_DIR}/simde.h)
  # The linter has seen these sources in their real form.
  set_target_properties(simde_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(simde_tests PRIVATE simde_${name})
endforeach()
