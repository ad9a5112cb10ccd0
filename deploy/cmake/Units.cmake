option(TERND_FOLDER_UNITS "Compile the files of each folder as one translation unit" ON)

if(WIN32)
  set(TERND_SYSTEM windows)
  set(other_system linux)
else()
  set(TERND_SYSTEM linux)
  set(other_system windows)
endif()

# The sources in a folder that is named after a system are compiled only for that system.
macro(ternd_drop_other_systems list)
  list(FILTER ${list} EXCLUDE REGEX "/${other_system}/[^/]*$")
endmacro()

# Most of a file's compile time goes to library headers, which a unit reads once. CMake's own unity
# files name their sources by absolute path, so ccache could not share them between checkouts.
function(ternd_add_unit target name)
  set(text "")
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${source})
    string(APPEND text "#include \"${relative}\"\n")
  endforeach()
  set(unit ${PROJECT_BINARY_DIR}/units/${name}.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "${text}")
  target_sources(${target} PRIVATE ${unit})
  # GCC takes an included source for a header, where a type must not hold a file-local one.
  set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS
                              $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# ternd_add_sources(TARGET SOURCE... [ALONE SOURCE...])
# The sources after ALONE, which have flags or heavy headers of their own, join no unit.
function(ternd_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" ALONE)
  list(TRANSFORM arg_ALONE PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set(folders "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    if(NOT TERND_FOLDER_UNITS OR source IN_LIST arg_ALONE)
      target_sources(${target} PRIVATE ${source})
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(REPLACE "/" "-" folder ${folder})
    list(APPEND folders ${folder})
    list(APPEND sources_of_${folder} ${source})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    ternd_add_unit(${target} ${folder} ${sources_of_${folder}})
  endforeach()
endfunction()
