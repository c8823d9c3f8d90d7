-- Give a reviewer the first candidate that nobody else has, and release whatever else they hold undecided.
--
-- ARGV: the reviewer, the claim's seconds, the keys' seconds, then a request and its entry id for each candidate.
local review, claims, copies, meta, expiring = unpack(KEYS)
local reviewer, expires = ARGV[1], now() + ARGV[2]
local held = as_table(redis.call('HGETALL', claims))

-- An entry that was only trimmed can still be labelled from its copy. One that was deleted has been dealt with.
local function trimmed(entry)
  local extent = extent_of(review)
  return extent[2] > 0 and before(entry, extent[3]) and entry ~= extent[5]
end

local function take(request, entry)
  local claim = held[request] and cjson.decode(held[request])
  if claim and (claim.decided or claim.reviewer ~= reviewer) then return false end
  entry = claim and claim.entry or entry
  local listed = entry ~= '' and redis.call('XRANGE', review, entry, entry)[1]
  if listed then
    redis.call('HSETNX', copies, request, cjson.encode(listed[2]))
  elseif not (claim and trimmed(entry) and redis.call('HEXISTS', copies, request) == 1) then
    return false
  end
  redis.call('HSET', claims, request, cjson.encode({reviewer = reviewer, entry = entry, expires = expires}))
  expire(meta, expiring, claims, ARGV[3])
  expire(meta, expiring, copies, ARGV[3])
  return request
end

even_when_full(claims)
local taken = false
for i = 4, #ARGV, 2 do taken = taken or take(ARGV[i], ARGV[i + 1]) end
for request, content in pairs(held) do
  local claim = cjson.decode(content)
  if request ~= taken and claim.reviewer == reviewer and not claim.decided then
    redis.call('HDEL', claims, request)
    redis.call('HDEL', copies, request)
  end
end
return taken
