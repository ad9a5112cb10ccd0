#pragma once

#include <span>
#include <string_view>

namespace ternd::web {

struct File {
  std::string_view name;
  std::string_view content_type;
  std::string_view content;
};

// Those of server/web/static. deploy/cmake/EmbedWebFiles.cmake writes the definition.
std::span<const File> files();

}  // namespace ternd::web
