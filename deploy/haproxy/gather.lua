-- Answers the routes about running requests from all replicas, since a tenant's are on any of them.
-- Each replica checks the client's key itself.

local Json = require("json")
local replicas = require("replicas")

local PATIENCE_SECONDS = 2
local PASSED_HEADERS = { "host", "origin", "authorization", "x-api-key", "x-request-id" }
local SUMMED_FIELDS = { slots = true, cache_capacity_tokens = true }
-- An answer must fit in HAProxy's buffer.
local MOST_ROW_BYTES = 900000

local function request_text(txn)
  local lines = { ("%s %s HTTP/1.0"):format(txn.sf:method(), txn.sf:pathq()) }
  for _, name in ipairs(PASSED_HEADERS) do
    local value = txn.f:req_fhdr(name)
    if value then lines[#lines + 1] = name .. ": " .. value end
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

-- Gives nil if the replica does not answer.
local function ask(replica, text)
  local socket = core.tcp()
  socket:settimeout(PATIENCE_SECONDS)
  local reply = socket:connect(replica.address:match("^%[?(.-)%]?:(%d+)$"))
    and socket:send(text)
    and socket:receive("*a")
  socket:close()
  local status, head, body = (reply or ""):match("^%S+ (%d+)(.-)\r\n\r\n(.*)$")
  return status and { replica = replica.name, status = tonumber(status), head = head, body = body }
end

-- Gives the rows of `data`, each with its replica's name. Requests come oldest first.
local function join_rows(rows)
  table.sort(rows, function(a, b) return a.age > b.age or a.age == b.age and a.place < b.place end)
  local texts, bytes = {}, 0
  for _, row in ipairs(rows) do
    bytes = bytes + #row.text + 1
    if bytes > MOST_ROW_BYTES then break end
    texts[#texts + 1] = row.text
  end
  return "[" .. table.concat(texts, ",") .. "]"
end

-- Fields that are neither `data` nor summed are the first replica's.
local function merge(replies)
  local keys, values, rows = {}, {}, {}
  for _, reply in ipairs(replies) do
    local json = Json.new(reply.body)
    for key, value in json:members(json.root) do
      if not values[key] then keys[#keys + 1] = key end
      if SUMMED_FIELDS[key] then
        values[key] = (values[key] or 0) + tonumber(json:raw(value))
      else
        values[key] = values[key] or json:raw(value)
      end
      for item in json:items(key == "data" and value) do
        local text = ('{"replica":"%s",%s'):format(reply.replica, json:raw(item):sub(2))
        local age = json:member(item, "age_seconds")
        rows[#rows + 1] = { text = text, age = age and tonumber(json:raw(age)) or 0, place = #rows }
      end
    end
  end
  values.data = values.data and join_rows(rows)
  local members = {}
  for i, key in ipairs(keys) do
    members[i] = '"' .. key .. '":' .. values[key]
  end
  return "{" .. table.concat(members, ",") .. "}"
end

local function is_about_all_replicas(txn)
  if txn.f:url_param("replica") then return false end
  local method, path = txn.sf:method(), txn.sf:path()
  if method == "DELETE" then return path:find("/requests/[^/]") end
  return method == "GET" and (path:find("/requests/?$") or path:find("/status/?$"))
end

local gather = {}

-- If no replica gives a 200, the request goes on to one of them, which words the refusal.
function gather.answer(txn)
  if not is_about_all_replicas(txn) then return end
  local text, replies = request_text(txn), {}
  for _, replica in ipairs(replicas.healthy()) do
    local reply = ask(replica, text)
    if reply and (reply.status == 401 or reply.status == 403) then break end
    if reply and reply.status == 200 then replies[#replies + 1] = reply end
  end
  if #replies == 0 then return end
  local answer = txn:reply({ status = 200, body = merge(replies) })
  for name, value in replies[1].head:gmatch("\r\n([^:]+): ([^\r]*)") do
    name = name:lower()
    if name ~= "content-length" and name ~= "connection" then answer:add_header(name, value) end
  end
  txn:done(answer)
end

return gather
