-- The servers of haproxy.cfg's backend.

local replicas = {}

-- Gives those that pass their health check, in order of name, and no backups. `open` counts the
-- requests that this balancer has on one.
function replicas.healthy()
  local found = {}
  for name, server in pairs(core.backends["replicas"].servers) do
    local stats = server:get_stats()
    local is_up = stats.status:find("^UP") or stats.status == "no check"
    if is_up and stats.weight > 0 and stats.bck == 0 then
      found[#found + 1] =
        { name = name, weight = stats.weight, open = stats.scur, address = server:get_addr() }
    end
  end
  table.sort(found, function(a, b) return a.name < b.name end)
  return found
end

return replicas
