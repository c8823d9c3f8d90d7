-- The review queue without its texts, oldest first, and how many labels from it still wait for a worker.
-- On the way, drop the claims that have lapsed and the entries that repeat the text of an audit or of an earlier entry.
local review, claims, copies, feedback = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local undo_seconds, time = tonumber(ARGV[1]), now()
local group = groups_of(feedback)[GROUP]

local function unresolved(entry)
  if not group or before(group['last-delivered-id'], entry) then return true end
  return #redis.call('XPENDING', feedback, GROUP, entry, entry, 1) > 0
end

even_when_full(claims)
local held, queued = {}, 0
for request, content in pairs(as_table(redis.call('HGETALL', claims))) do
  local claim = cjson.decode(content)
  if claim.feedback and unresolved(claim.feedback) then
    claim.expires, queued = time + undo_seconds, queued + 1
    redis.call('HSET', claims, request, cjson.encode(claim))
  end
  if claim.expires > time then
    held[request] = claim
  else
    redis.call('HDEL', claims, request)
    redis.call('HDEL', copies, request)
  end
end

local items, first = {}, {}
for _, entry in ipairs(redis.call('XRANGE', review, '-', '+')) do
  local item = as_table(entry[2])
  if item.request and item.margin then
    item.entry = entry[1]
    item.content = table.concat({item.text or '', item.tokens or '', item.fields or '', item.vector or ''}, '\n')
    local other = first[item.content]
    if not other or (item.via == 'audit' and other.via ~= 'audit') then first[item.content] = item end
    items[#items + 1] = item
  end
end

local rows = {}
for _, item in ipairs(items) do
  local claim = held[item.request]
  if first[item.content] ~= item and not claim and not item.cut then
    redis.call('XDEL', review, item.entry)
  elseif not (claim and claim.decided) then
    rows[#rows + 1] = {item.entry, item.request, item.margin, item.via, claim and claim.reviewer or ''}
  end
end
return {rows, queued}
