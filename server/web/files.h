#pragma once

// This folder is the page at `/`. Its HTML, styles and scripts are in static/, and the build embeds
// them in the program.

#include <span>
#include <string_view>

namespace ternd::web {

struct File {
  std::string_view name;
  std::string_view content_type;
  std::string_view content;
};

// deploy/cmake/EmbedWebFiles.cmake writes the definition.
std::span<const File> files();

}  // namespace ternd::web
