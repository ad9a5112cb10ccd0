-- Finds values in JSON by their positions, without decoding it, so the text may lack its end.
-- A method raises an error if it reaches that end, or malformed text.

-- A step is a string, a bracket or an escaped quote. This many take some tens of milliseconds,
-- which bounds the work for a client whose key nobody has checked yet.
local MOST_STEPS = 200000

local QUOTE, BACKSLASH, COMMA, OBJECT, ARRAY = string.byte('"\\,{[', 1, -1)

local Json = {}
Json.__index = Json

function Json.new(text)
  return setmetatable({ text = text, steps = 0, root = text:find("{", 1, true) or 1 }, Json)
end

function Json:has_steps_left() return self.steps <= MOST_STEPS end

function Json:find(pattern, from, is_plain)
  self.steps = self.steps + 1
  local at = self:has_steps_left() and self.text:find(pattern, from, is_plain)
  return at or error("the JSON cannot be read to its end")
end

function Json:string_end(at)
  repeat
    at = self:find('"', at + 1, true)
    local before = at - 1
    while self.text:byte(before) == BACKSLASH do
      before = before - 1
    end
  until (at - before) % 2 == 1
  return at
end

-- Gives the position of the value's last byte.
function Json:value_end(at)
  local byte = self.text:byte(at)
  if byte == QUOTE then return self:string_end(at) end
  if byte ~= OBJECT and byte ~= ARRAY then return self:find("[%s,%]}]", at + 1) - 1 end
  local depth = 1
  while depth > 0 do
    at = self:find('["%[%]{}]', at + 1)
    byte = self.text:byte(at)
    if byte == QUOTE then
      at = self:string_end(at)
    else
      depth = depth + ((byte == OBJECT or byte == ARRAY) and 1 or -1)
    end
  end
  return at
end

-- Iterates over the positions of an array's values. Any other value has none.
function Json:items(at)
  local last
  return function()
    if not at or self.text:byte(at) ~= ARRAY then return nil end
    local before = last and self:find("%S", self:value_end(last) + 1) or at
    if last and self.text:byte(before) ~= COMMA then return nil end
    last = self:find("%S", before + 1)
    if self.text:sub(last, last) ~= "]" then return last end
  end
end

-- Iterates over an object's keys and the positions of their values. Any other value has none.
function Json:members(at)
  local last
  return function()
    if self.text:byte(at) ~= OBJECT then return nil end
    local start = self:find('["}]', (last and self:value_end(last) or at) + 1)
    if self.text:byte(start) ~= QUOTE then return nil end
    local stop = self:string_end(start)
    last = self:find("[^%s:]", stop + 1)
    return self.text:sub(start + 1, stop - 1), last
  end
end

function Json:member(at, wanted)
  for key, value in self:members(at) do
    if key == wanted then return value end
  end
end

-- Gives a member of the whole text. Looking for its name first spares most walks past a prompt.
function Json:field(wanted)
  if self.text:find('"' .. wanted .. '"', 1, true) then return self:member(self.root, wanted) end
end

function Json:raw(at) return self.text:sub(at, self:value_end(at)) end

-- Gives a string's content, still escaped, and nil for any other value or none.
function Json:string(at)
  if at and self.text:byte(at) == QUOTE then
    return self.text:sub(at + 1, self:string_end(at) - 1)
  end
end

return Json
