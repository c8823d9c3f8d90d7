-- Append a change of settings to the log, and show the result at once.
even_when_full(KEYS[1]) -- A lower limit may be what frees Redis.
redis.call('XADD', KEYS[2], '*', 'op', 'config', 'settings', ARGV[1])
redis.call('HSET', KEYS[1], 'settings', ARGV[2])
