-- Delete keys whose time in the index has come (see `expire`). Returns the seconds until the next, or -1.
local index, time = KEYS[1], now()
for _, key in ipairs(redis.call('ZRANGEBYSCORE', index, '-inf', time, 'LIMIT', 0, 1000)) do
  if redis.call('TTL', key) == -1 then redis.call('UNLINK', key) end
  redis.call('ZREM', index, key)
end
local next_time = redis.call('ZRANGE', index, 0, 0, 'WITHSCORES')[2]
return next_time and math.max(0, math.ceil(next_time - time)) or -1
