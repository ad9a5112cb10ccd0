# Writes OUTPUT, the source file that defines web::files() as the list FILES.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path EXTENSION extension)
  if(NOT DEFINED type${extension})
    message(FATAL_ERROR "${path} has no known content type")
  endif()
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND entries "      {\"${name}\", \"${type${extension}}\", \"${escaped}\"sv},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"server/web/files.h\"

std::span<const ternd::web::File> ternd::web::files() {
  using namespace std::string_view_literals;
  static constexpr File kFiles[] = {
${entries}  };
  return kFiles;
}
")
