-- Store the vectors that a worker has computed, look up those that it wants, and claim its share of the missing ones.
--
-- ARGV: the epoch, the worker's last entry, how many vectors to keep and for how long, how many it gives, a digest and
-- a vector for each of those, then the digests that it wants.
-- Returns for each of these the vector, 1 if it is the caller's to compute, or 0. Or nothing, if none are shared.
local meta, workers, expiring, vectors, queue = unpack(KEYS)
local epoch, entry, most, seconds, given = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])
local CLAIMED = ''

-- A worker that has yet to reach an erasure may be encoding an erased text.
local state, team = redis.call('HMGET', meta, 'epoch', 'erased'), redis.call('HLEN', workers)
if team < 2 or state[1] ~= epoch or before(entry, state[2] or '0-0') then return false end

for i = 6, 5 + 2 * given, 2 do
  if redis.call('HEXISTS', vectors, ARGV[i]) == 1 then redis.call('HSET', vectors, ARGV[i], ARGV[i + 1]) end
end

local found, missing = {}, {}
for i = 6 + 2 * given, #ARGV do
  local vector = redis.call('HGET', vectors, ARGV[i])
  found[#found + 1] = vector ~= CLAIMED and vector or 0
  if not vector then missing[#missing + 1] = #found end
end
for i = 1, math.min(#missing, math.ceil(#found / team)) do
  local digest = ARGV[5 + 2 * given + missing[i]]
  redis.call('RPUSH', queue, digest)
  redis.call('HSET', vectors, digest, CLAIMED)
  found[missing[i]] = 1
end
if #missing > 0 then
  for _ = most + 1, redis.call('LLEN', queue) do redis.call('HDEL', vectors, redis.call('LPOP', queue)) end
  expire(meta, expiring, vectors, seconds)
  expire(meta, expiring, queue, seconds)
end
return found
