-- The entries and the bytes of each stream. The index of requests is trimmed with `predict`, so it counts there.
local sizes, index = {}, KEYS[1]
for i = 2, #KEYS do sizes[i - 1] = {redis.call('XLEN', KEYS[i]), bytes_of(KEYS[i], 0)} end
sizes[2][2] = sizes[2][2] + 120 * redis.call('ZCARD', index)
return sizes
