#include "server/tenants/caller.h"

#include <fmt/core.h>

namespace ternd {

// The length keeps a salt from passing as the end of a longer name.
std::string Caller::cache_scope(std::string_view salt) const {
  const bool is_private = tenant->cache_group.empty();
  const std::string& name = is_private ? tenant->name : tenant->cache_group;
  return fmt::format("{} {}:{}{}", is_private ? "tenant" : "group", name.size(), name, salt);
}

}  // namespace ternd
