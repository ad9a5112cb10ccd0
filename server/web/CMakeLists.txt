file(GLOB web_files CONFIGURE_DEPENDS static/[a-z]*[a-z])  # not an editor's swap or backup files
set(embed ${PROJECT_SOURCE_DIR}/deploy/cmake/EmbedWebFiles.cmake)
set(source ${CMAKE_CURRENT_BINARY_DIR}/files.cpp)
add_custom_command(OUTPUT ${source} DEPENDS ${web_files} ${embed} COMMENT "Embedding the web page"
  COMMAND ${CMAKE_COMMAND} "-DFILES=${web_files}" -DOUTPUT=${source} -P ${embed} VERBATIM)

add_library(ternd_web STATIC ${source})
target_include_directories(ternd_web PRIVATE ${PROJECT_SOURCE_DIR})
