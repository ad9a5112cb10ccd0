-- Chooses a request's replica, by consistent hashing with bounded loads.
--
-- A hash ranks the replicas for each conversation, alike on every balancer. A new conversation goes
-- to the first that has room, and is remembered there: were the bound applied to each turn, a busy
-- moment would cost it its cache.

local replicas = require("replicas")

local function setting(name)
  local value = tonumber(os.getenv(name))
  assert(value and value >= 1, name .. " must be a number, 1 or more")
  return value
end

local BOUND = setting("TERND_LOAD_BOUND")
-- A replica with fewer open requests is never too busy, and a conversation with more is a batch.
local FEW_REQUESTS = 4
-- A conversation is remembered until the end of the period after that of its last turn.
local PERIOD_SECONDS = 1800
local MOST_IN_PERIOD = setting("TERND_CONVERSATIONS_KEPT")

-- `homes` has each conversation's replica, `counts` how many each replica has, and `openings` the
-- replica at which a conversation with a prompt_cache_key last showed that first message.
local function new_period()
  return { homes = {}, counts = {}, openings = {}, size = 0, start = core.now().sec }
end

local current, previous

local function turn_periods()
  local age = current and core.now().sec - current.start or math.huge
  if age >= 2 * PERIOD_SECONDS then
    current, previous = new_period(), new_period()
  elseif age >= PERIOD_SECONDS or current.size >= MOST_IN_PERIOD then
    current, previous = new_period(), current
  end
end

local function recall(field, key) return current[field][key] or previous[field][key] end

local function forget(conversation)
  for _, period in ipairs({ current, previous }) do
    local home = period.homes[conversation]
    if home then
      period.homes[conversation] = nil
      period.counts[home] = period.counts[home] - 1
      period.size = period.size - 1
    end
  end
end

local function remember(conversation, home)
  forget(conversation)
  current.homes[conversation] = home
  current.counts[home] = (current.counts[home] or 0) + 1
  current.size = current.size + 1
end

local function named(list, name)
  for _, replica in ipairs(list) do
    if replica.name == name then return replica end
  end
end

-- Weighted rendezvous hashing: a replica that leaves changes the order of no others.
local function rank(txn, list, seed, home)
  for _, replica in ipairs(list) do
    local uniform = ((txn.c:xxh64(seed .. replica.name) >> 11) + 0.5) / 2 ^ 53
    replica.score = replica == home and math.huge or -replica.weight / math.log(uniform)
  end
  table.sort(list, function(a, b) return a.score > b.score end)
end

-- Gives those that stay within the bound if `load_of` grows by one. There is always one.
local function with_room(list, load_of, always_below)
  local load, weight = 1, 0
  for _, replica in ipairs(list) do
    load, weight = load + load_of(replica), weight + replica.weight
  end
  local found = {}
  for _, replica in ipairs(list) do
    local limit = math.max(BOUND * load * replica.weight / weight, always_below)
    if load_of(replica) < limit then found[#found + 1] = replica end
  end
  return found
end

local function conversations_of(replica)
  return (current.counts[replica.name] or 0) + (previous.counts[replica.name] or 0)
end

local function requests_of(replica) return replica.open end

local function place_conversation(txn, wish, list)
  local home = named(list, recall("homes", wish.conversation))
  if home and txn.f:sc0_conn_cur() > FEW_REQUESTS then
    wish.is_batch = true
    rank(txn, list, wish.seed, home)
    return with_room(list, requests_of, FEW_REQUESTS)[1]
  end
  if home then return home end
  wish.is_new = true
  -- A body that has outgrown the buffer may have its prompt_cache_key beyond it.
  home = wish.is_unread and named(list, recall("openings", wish.conversation))
  if not home then
    rank(txn, list, wish.seed)
    home = with_room(with_room(list, conversations_of, 0), requests_of, FEW_REQUESTS)[1]
  end
  remember(wish.conversation, home.name)
  return home
end

local turn = 0

-- Equals take turns.
local function least_busy(list)
  turn = turn + 1
  local best
  for i = 1, #list do
    local replica = list[(turn + i) % #list + 1]
    if not best or replica.open * best.weight < best.open * replica.weight then best = replica end
  end
  return best
end

local placement = {}

-- `wish` comes from request.read. Gives a replica's name, or nil if the wish decides nothing.
function placement.choose(txn, wish)
  turn_periods()
  if not (wish.replica or wish.conversation or wish.needs_no_cache) then return nil end
  local list = replicas.healthy()
  if #list == 0 then return nil end
  local chosen = named(list, wish.replica)
    or wish.conversation and place_conversation(txn, wish, list)
    or least_busy(list)
  return chosen.name
end

-- After a retry, `replica` is not the one that was chosen. A refused request leaves no trace, so
-- nobody without a key can tilt the counts.
function placement.note_reply(wish, replica, status)
  if not wish.conversation or wish.is_batch then return end
  if status ~= 200 then
    if wish.is_new then forget(wish.conversation) end
    return
  end
  remember(wish.conversation, replica)
  if wish.opening then
    if not current.openings[wish.opening] then current.size = current.size + 1 end
    current.openings[wish.opening] = replica
  end
end

return placement
