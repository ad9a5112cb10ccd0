-- The rules that haproxy.cfg calls when it places conversations.

local gather = require("gather")
local placement = require("placement")
local request = require("request")

core.register_action("gather", { "http-req" }, gather.answer)

core.register_action("read_request", { "http-req" }, function(txn)
  local wish = request.read(txn)
  txn:set_priv(wish)
  if wish.conversation then txn:set_var("txn.conversation", wish.conversation) end
  -- A replica then redirects a request that turns out to name another's stored response.
  if wish.is_unread then txn.http:req_set_header("x-ternd-unread", "1") end
end)

-- A fetch is never interrupted, so no other request sees the counts half changed. An empty name
-- leaves the choice to the tenant's hash.
core.register_fetches("choose_replica", function(txn)
  local wish = txn:get_priv()
  return wish and placement.choose(txn, wish) or ""
end)

core.register_action("note_reply", { "http-res" }, function(txn)
  local wish = txn:get_priv()
  if wish then placement.note_reply(wish, txn.f:srv_name(), txn.f:status()) end
end)
