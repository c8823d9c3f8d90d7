-- Let a teacher begin a call, within the limits that all of a model's teachers share, or renew a call's lease.
local leases, spent = KEYS[1], KEYS[2]
local caller, seconds, at_once, per_day = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local time = now()
local today = math.floor(time / 86400)

if not redis.call('ZSCORE', leases, caller) then
  redis.call('ZREMRANGEBYSCORE', leases, '-inf', time)
  local day, calls = unpack(redis.call('HMGET', spent, 'day', 'calls'))
  calls = tonumber(day) == today and tonumber(calls) or 0
  if calls >= per_day then return 'spent' end
  if redis.call('ZCARD', leases) >= at_once then return 'busy' end
  if tonumber(day) ~= today then redis.call('DEL', spent) end
  -- The caller's own field shows that its call was counted today, and so can be refunded.
  redis.call('HSET', spent, 'day', today, 'calls', calls + 1, caller, 1)
end
redis.call('ZADD', leases, time + seconds, caller)
return 'granted'
