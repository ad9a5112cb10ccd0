-- Reads what a request says about where it should go.

local Json = require("json")

local HEADERS = core.tokenize(os.getenv("TERND_CONVERSATION_HEADERS"):lower(), " ", true)
-- A raw prompt has no messages, and grows at its end.
local PROMPT_BYTES = 4096
-- This much stands for a first message that ends beyond the buffer.
local CUT_MESSAGE_BYTES = 65536

-- By the last part of the path, since what comes before it varies.
local ROUTES = {
  chat = "generate", completion = "generate", completions = "generate", generate = "generate",
  messages = "generate", responses = "generate", infill = "infill", input_tokens = "count",
  embed = "encode", embedding = "encode", embeddings = "encode", rerank = "encode",
  reranking = "encode",
}

-- Gives nil if the body is cut or malformed before what `read` looks for.
local function try(read, ...)
  local succeeded, result = pcall(read, ...)
  return succeeded and result or nil
end

-- A replica ends the ids of its responses and their items with its name.
local function replica_in(id) return id and id:match("^%l+_%x+_(.+)$") end

local function previous_replica(json)
  return replica_in(json:string(json:field("previous_response_id")))
end

local function referenced_replica(json)
  if not json.text:find('"id"', 1, true) then return nil end
  for item in json:items(json:field("input")) do
    local strings = {}
    for key, value in json:members(item) do
      if key == "id" or key == "type" or key == "role" then strings[key] = json:string(value) end
    end
    local is_reference = strings.type == "item_reference" or not (strings.type or strings.role)
    if is_reference and replica_in(strings.id) then return replica_in(strings.id) end
  end
end

local function cache_key(json)
  local key = json:string(json:field("prompt_cache_key"))
  if key ~= "" then return key end
end

-- From turn to turn, clients move their cache_control marks, and turn a string into a part to hold
-- one. Neither changes this.
local function content_of(json, message)
  local pieces = {}
  local function add(value) pieces[#pieces + 1] = json:string(value) or json:raw(value) end
  for key, value in json:members(message) do
    if key == "content" then
      pieces[#pieces + 1] = json:string(value)
      for part in json:items(value) do
        for part_key, part_value in json:members(part) do
          if part_key ~= "type" and part_key ~= "cache_control" then add(part_value) end
        end
      end
    elseif key == "images" then
      for image in json:items(value) do
        add(image)
      end
    end
  end
  return table.concat(pieces)
end

local function first_user_message(json)
  local key, list
  for name, value in json:members(json.root) do
    local is_input = name == "messages" or name == "input" or name == "prompt"
    if is_input and json.text:find('^["%[]', value) then
      key, list = name, value
      break
    end
  end
  if key == "prompt" then
    local stop = try(json.value_end, json, list) or #json.text
    return json.text:sub(list + 1, math.min(stop - 1, list + PROMPT_BYTES))
  end
  local text = json:string(list)
  if text then return text end
  for message in json:items(list) do
    if not try(json.value_end, json, message) then
      local start = json.text:sub(message, message + CUT_MESSAGE_BYTES - 1)
      local role = try(json.member, json, message, "role")
      local is_users = not role or json:string(role) == "user"
      return is_users and #start == CUT_MESSAGE_BYTES and start or nil
    end
    if json:string(json:member(message, "role")) == "user" then return content_of(json, message) end
  end
end

local function header(txn, name)
  local value = txn.f:req_fhdr(name)
  if value ~= "" then return value end
end

local function named_by_header(txn)
  for _, name in ipairs(HEADERS) do
    local value = header(txn, name)
    if value then return value end
  end
end

-- Takes `replica=NAME` out of the query, since some routes refuse what they do not know.
local function take_replica_parameter(txn)
  local before, name, after = ("&" .. txn.sf:query()):match("^(.-)&replica=([^&]*)(.*)$")
  if not name then return nil end
  txn.http:req_set_query((before .. after):sub(2))
  return txn.c:url_dec(name)
end

local function digest(txn, text) return txn.c:hex(txn.c:sha1(text)) end

-- The ranking of replicas is the tenant's, whichever of its keys is used. What the balancer
-- remembers is filed under the whole key, since anybody can imitate the start of one.
local function set_conversation(txn, wish, name, opening)
  local keys = txn.sf:req_fhdr("authorization") .. "\n" .. txn.sf:req_fhdr("x-api-key") .. "\n"
  name = digest(txn, name)
  wish.seed = tostring(txn:get_var("txn.key")) .. name
  wish.conversation = digest(txn, keys .. name)
  wish.opening = opening and digest(txn, keys .. digest(txn, opening))
end

-- Gives the body as far as it can be read, and whether that is all of it.
local function readable_body(txn)
  local coding = header(txn, "content-encoding")
  if coding and coding:lower() ~= "identity" then return "", false end
  local body = txn.sf:req_body()
  return body, txn.f:req_body_size() <= #body and body:sub(-16):find("}%s*$") ~= nil
end

local request = {}

-- Gives a table, in which any of these may be set:
--   replica         the name of the one that it asks for, or that stores what it names
--   conversation    what its conversation is remembered by, with `seed` to rank the replicas
--   opening         what `conversation` would be without the body's prompt_cache_key
--   needs_no_cache  any replica will do
--   is_unread       the body may name a replica in a part that could not be read
function request.read(txn)
  local wish = { replica = take_replica_parameter(txn) }
  local last = txn.sf:path():reverse():match("^/*([^/]*)"):reverse()
  if txn.sf:method() ~= "POST" then
    wish.replica = wish.replica or last:find("^resp_") and replica_in(txn.c:url_dec(last))
    return wish
  end
  local route = ROUTES[last]
  wish.needs_no_cache = route == "encode"
  if not route or route == "encode" then return wish end

  local body, is_whole = readable_body(txn)
  local json = Json.new(body)
  if last == "responses" or route == "count" then
    wish.replica = wish.replica or try(previous_replica, json) or try(referenced_replica, json)
  end
  local name = route ~= "count" and named_by_header(txn)
  if name then
    set_conversation(txn, wish, name)
  elseif route == "generate" and not wish.replica then
    local opening = try(first_user_message, json)
    name = try(cache_key, json)
    if name or opening then set_conversation(txn, wish, name or opening, name and opening) end
  end
  wish.is_unread = not wish.replica and not (is_whole and json:has_steps_left())
  return wish
end

return request
