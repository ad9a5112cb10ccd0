#include "server/config/config.h"

#include "server/hub/file_choice.h"
#include "server/hub/hub_name.h"

namespace ternd {

std::string model_name(const Config& config) {
  if (!config.model_name.empty()) return config.model_name;
  if (is_hub_name(config.model)) return parse_hub_name(config.model).repository();
  std::string stem = std::filesystem::path(config.model).stem().string();
  hub::take_part_count(stem);
  return stem;
}

}  // namespace ternd
